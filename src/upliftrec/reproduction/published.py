"""What Chen et al. (SIGIR 2024, doi:10.1145/3626772.3657736) report, under our method names."""

METRICS = ("recall", "ndcg", "rue", "rup_published")

Figures = tuple[float | None, float | None, float | None, float | None]

STATISTICS = {
    "yahoo": ("15.4K", "1.0K", "125.1K", "167.9K", "1.9%"),
    "coat": ("290", "300", "1.9K", "5.1K", "8.0%"),
    "kuairec": ("7.1K", "10.7K", "936.5K", "11.6M", "16.5%"),
}
"""Table 1: users, items, training clicks, other training impressions, density."""

RESULTS: dict[str, dict[str, Figures]] = {
    "yahoo": {
        "random": (0.0093, 0.0044, None, 0.0110),
        "mf": (0.0621, 0.0338, None, 0.0735),
        "fm": (0.0532, 0.0267, None, 0.0630),
        "lightgcn": (0.0614, 0.0299, None, 0.0727),
        "ips-explicit": (0.0606, 0.0325, None, 0.0717),
        "bc-loss": (0.0694, 0.0360, None, 0.0822),
        "idcf": (0.0675, 0.0335, None, 0.0799),
        "mmr": (0.0557, 0.0314, None, 0.0660),
        "pmf": (0.0567, 0.0301, None, 0.0671),
        "linucb": (0.0610, 0.0332, None, 0.0723),
        "hcb": (0.0347, 0.0168, None, 0.0411),
        "mtef": (0.0715, 0.0363, None, 0.0847),
        "mtef-mf": (0.0715, 0.0363, None, 0.0847),
        "mtef-fm": (0.0555, 0.0271, None, 0.0657),
        "mtef-lightgcn": (0.0650, 0.0314, None, 0.0770),
        "autodebias-0.05": (0.0587, 0.0296, None, 0.0695),
        "interd-0.05": (0.0603, 0.0302, None, 0.0714),
        "autodebias-0.25": (0.0699, 0.0358, None, 0.0828),
        "interd-0.25": (0.0746, 0.0381, None, 0.0884),
        "mtef-history_share-0.25": (0.0644, None, None, 0.0763),
        "mtef-history_share-0.5": (0.0715, None, None, 0.0847),
        "mtef-history_share-0.75": (0.0675, None, None, 0.0800),
    },
    "coat": {
        "random": (0.0307, 0.0212, 0.0321, 0.0327),
        "mf": (0.0705, 0.0397, 0.0636, 0.0751),
        "fm": (0.0875, 0.0416, 0.0836, 0.0932),
        "lightgcn": (0.0796, 0.0374, 0.0777, 0.0848),
        "ips-explicit": (0.0686, 0.0309, 0.0734, 0.0730),
        "bc-loss": (0.0819, 0.0357, 0.0702, 0.0873),
        "idcf": (0.0755, 0.0336, 0.0692, 0.0804),
        "mmr": (0.0821, 0.0380, 0.0730, 0.0874),
        "pmf": (0.0385, 0.0214, 0.0398, 0.0410),
        "linucb": (0.0571, 0.0315, 0.0712, 0.0608),
        "hcb": (0.0683, 0.0425, 0.0791, 0.0728),
        "mtef": (0.1027, 0.0504, 0.0984, 0.1093),
        "mtef-mf": (0.0873, 0.0446, 0.0720, 0.0930),
        "mtef-fm": (0.1027, 0.0504, 0.0984, 0.1093),
        "mtef-lightgcn": (0.0851, 0.0394, 0.0968, 0.0907),
        "autodebias-0.05": (0.0953, 0.0573, 0.1034, 0.1015),
        "interd-0.05": (0.0930, 0.0565, 0.0949, 0.0991),
        "autodebias-0.25": (0.1089, 0.0553, 0.1034, 0.1160),
        "interd-0.25": (0.1076, 0.0598, 0.0977, 0.1146),
        "mtef-history_share-0.25": (0.0891, None, 0.0836, 0.0949),
        "mtef-history_share-0.5": (0.1027, None, 0.0984, 0.1093),
        "mtef-history_share-0.75": (0.0831, None, 0.0749, 0.0885),
    },
    "kuairec": {
        "random": (0.0009, 0.0066, 0.0010, 0.0009),
        "mf": (0.0870, 0.2741, 0.0949, 0.0875),
        "fm": (0.0468, 0.1629, 0.0498, 0.0470),
        "lightgcn": (0.0797, 0.2417, 0.0877, 0.0802),
        "ips-explicit": (0.0886, 0.2666, 0.0983, 0.0891),
        "bc-loss": (0.0487, 0.1465, 0.0464, 0.0490),
        "idcf": (0.0346, 0.0346, 0.038, 0.0348),
        "mmr": (0.0784, 0.2616, 0.0864, 0.0789),
        "pmf": (0.0787, 0.2550, 0.0869, 0.0792),
        "linucb": (0.0897, 0.2758, 0.0986, 0.0901),
        "hcb": (0.0777, 0.2630, 0.0862, 0.0781),
        "mtef": (0.0914, 0.3169, 0.0999, 0.0920),
    },
}
"""Tables 2 to 5: `METRICS` at 10. The paper gives nothing at 20."""


def published(dataset: str, method: str, metric: str) -> float | None:
    """The paper's value at 10, if it gives one."""
    figures = RESULTS.get(dataset, {}).get(method, ())
    return dict(zip(METRICS, figures, strict=False)).get(metric)
