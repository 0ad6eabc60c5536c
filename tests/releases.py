"""Small made-up data sets, in the layouts that the owners release."""

import gzip
import json
from datetime import datetime

import numpy as np
import polars as pl


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def coat(n_users=40, n_items=60):
    rng = np.random.default_rng(0)
    jacket, gender = rng.integers(5, size=n_items), rng.integers(2, size=n_items)
    likes = rng.integers(2, size=n_users)

    def text(matrix):
        return "".join(" ".join(map(str, row)) + "\n" for row in matrix.astype(int))

    def ratings():
        stars = rng.integers(1, 5, (n_users, n_items)) + (likes[:, None] == gender)
        return text(stars * (rng.random(stars.shape) < 0.3))

    jackets = ["bomber", "field", "pea", "rain", "trench"]
    names = ["gender:men", "gender:women", *(f"jackettype:{name}" for name in jackets)]
    features = "coat/user_item_features"
    return {
        "coat/train.ascii": ratings(),
        "coat/test.ascii": ratings(),
        f"{features}/item_features.ascii": text(np.c_[np.eye(2)[gender], np.eye(5)[jacket]]),
        f"{features}/item_features_map.txt": "\n".join(names),
        f"{features}/user_features.ascii": text(np.eye(2)[likes]),
        f"{features}/user_features_map.txt": "gender:men\ngender:women",
    }


def kuairec():
    header = "user_id,video_id,play_duration,video_duration,time,date,timestamp,watch_ratio\n"
    return {
        "KuaiRec 2.0/data/big_matrix.csv": header
        + "0,2,10,10,2020-07-05 00:08:23.438,20200705,1593878903.438,1\n"
        + "0,1,20,10,2020-07-05 00:13:41.297,20200705,1593879221.297,2.0\n",
        "KuaiRec 2.0/data/small_matrix.csv": header
        + "0,0,25,10,2020-07-05 05:27:48.378,20200705.0,1593898068.378,2.5\n"
        + "0,2,30,10,,,,3.0\n",
        "KuaiRec 2.0/data/item_categories.csv": 'video_id,feat\n0,[8]\n1,"[27, 9]"\n2,[9]\n',
        "KuaiRec 2.0/data/user_features.csv": "user_id,user_active_degree,follow_user_num,"
        "follow_user_num_range,fans_user_num_range,friend_user_num_range,register_days_range\n"
        '0,high_active,5,"(0,10]",0,0,61-90\n',
        "KuaiRec 2.0/README.md": "Not needed.",
    }


def kuairand():
    header = "user_id,video_id,date,hourmin,time_ms,is_click,is_like,play_time_ms,is_rand,tab\n"
    data = "KuaiRand-Pure/data"
    return {
        f"{data}/log_standard_4_08_to_4_21_pure.csv": header
        + "7,0,20220411,1900,1649675512388,1,0,9000,0,1\n",
        f"{data}/log_standard_4_22_to_5_08_pure.csv": header
        + "7,1,20220423,1100,1650683806154,0,0,1735,0,1\n",
        f"{data}/log_random_4_22_to_5_08_pure.csv": header
        + "7,2,20220422,1100,1650597406154,1,0,8000,1,1\n",
        f"{data}/video_features_basic_pure.csv": "video_id,author_id,video_type,tag\n"
        + '0,73,NORMAL,39\n1,21,NORMAL,"20,43"\n2,5,AD,\n',
    }


def yahoo(n_users=40, n_items=60):
    rng = np.random.default_rng(0)

    def ratings(users):
        return "".join(
            f"{user + 1}\t{item + 1}\t{rng.integers(1, 6)}\r\n"
            for user in range(users)
            for item in np.sort(rng.choice(n_items, 16, replace=False))
        )

    return {
        "ydata-ymusic-rating-study-v1_0-train.txt": ratings(n_users),
        "ydata-ymusic-rating-study-v1_0-test.txt": ratings(n_users // 2),
        "ydata-ymusic-rating-study-v1_0-survey-answers.txt": "".join(
            "\t".join(map(str, rng.integers(1, 6, 7))) + "\n" for _ in range(n_users // 2)
        ),
    }


def ranklens():
    film = {"genres": ["comedy", "drama"], "tags": ["old"], "director": "a b"}
    film |= dict.fromkeys(["popularity", "vote_avg", "vote_cnt", "budget", "runtime"], 1.5)
    fields = [{"name": k, "value": x} for k, x in (film | {"release_date": 8e8}).items()]
    events = [{"event": "item", "id": f"e{k}", "item": k, "fields": fields} for k in "345"]
    who = {"user": "u", "session": "u", "fields": []}
    events += [
        {"event": "ranking", "id": "r", "items": [{"id": k} for k in "534"], **who},
        {"event": "interaction", "id": "c", "type": "click", "ranking": "r", "item": "3", **who},
    ]
    lines = (json.dumps(x | {"timestamp": "1636993834000"}) + "\n" for x in events)
    return gzip.compress("".join(lines).encode())


def movielens():
    return {
        "ml-latest-small/ratings.csv": "userId,movieId,rating,timestamp\n"
        "1,1,4.0,964982703\n1,3,3.5,964981247\n",
        "ml-latest-small/movies.csv": "movieId,title,genres\n"
        '1,"Tale, A (1995)",Comedy|Drama\n3,Another (1995),Drama\n',
    }


def mind():
    def news(*rows):
        return "".join(
            f"N{k}\t{kind}\t{kind}x\t{title}\t\thttps://a.example\t[]\t[]\n"
            for k, kind, title in rows
        )

    return {
        "MINDsmall_train/behaviors.tsv": "1\tU7\t11/9/2019 1:05:00 PM\tN3 N2\tN2-0 N1-1\n"
        "2\tU8\t11/10/2019 12:00:01 AM\t\tN3-1 N1-0 N2-0\n",
        "MINDsmall_train/news.tsv": news(
            (1, "news", '"An open quote'), (2, "sports", 'A 19" ball'), (3, "news", "Plain")
        ),
        "MINDsmall_dev/behaviors.tsv": "1\tU7\t11/15/2019 10:22:32 AM\tN3\tN4-1 N1-0\n",
        "MINDsmall_dev/news.tsv": news((1, "news", "Again"), (4, "tv", "New")),
        "MINDlarge_test/behaviors.tsv": "1\tU7\t11/19/2019 11:37:45 AM\tN3\tN4 N1\n",
        "MINDlarge_test/news.tsv": news((1, "news", "Again"), (4, "tv", "New")),
    }


def ebnerd(folder):
    ids = pl.List(pl.Int32)
    for part, day in {"train": 18, "validation": 25}.items():
        (folder / part).mkdir(parents=True)
        pl.DataFrame(
            [
                pl.Series("impression_id", [day, day + 1], pl.UInt32),
                pl.Series("article_id", [None, 12], pl.Int32),
                pl.Series("impression_time", [datetime(2023, 5, day, hour) for hour in (7, 8)]),
                pl.Series("device_type", [1, 2], pl.Int8),
                pl.Series("article_ids_inview", [[12, 11], [11, 13, 12]], ids),
                pl.Series("article_ids_clicked", [[11], [13, 13, 12]], ids),
                pl.Series("user_id", [5, 6], pl.UInt32),
                pl.Series("session_id", [1, 2], pl.UInt32),
            ]
        ).write_parquet(folder / part / "behaviors.parquet")
    pl.DataFrame(
        [
            pl.Series("article_id", [11, 12, 13], pl.Int32),
            pl.Series("category", [142, 118, 142], pl.Int16),
            pl.Series("subcategory", [[196, 271], [], [196]], pl.List(pl.Int16)),
            pl.Series("category_str", ["sport", "nyheder", "sport"]),
        ]
    ).write_parquet(folder / "articles.parquet")
    return folder
