"""Small made-up data sets, in the layouts that the owners release."""

import numpy as np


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
