"""The words that a page may need to explain. A test holds docs/glossary.md to the same meanings."""

import re

WORDS = {
    "Arm": (r"arms?", "One of the versions of the lists that a trial compares."),
    "Backend": (r"backends?", "The recommender that this model re-ranks by default."),
    "Dose": (r"dose", "How much of a list one category fills. It also names the default method."),
    "Fatigue": (r"fatigue", "Users responding less to something as they are shown more of it."),
    "Jitter": (
        r"jitter",
        "Letting a coin move one slot between two categories in some lists, which shows the "
        "effect of that slot free of any other cause.",
    ),
    "Propensity": (r"propensit(?:y|ies)", "How likely a user was to get the share that they got."),
    "Ranker": (r"rankers?", "The system that chooses and orders your lists today."),
    "Slate": (r"slates?(?:_id)?", "One list, as it was shown to one user at one time."),
    "Slot": (r"slots?", "One place in a list. A category's share is its part of the slots."),
}


def explained(text: str) -> dict[str, str]:
    """The meaning of each such word that `text` uses.

    >>> list(explained("Log a slate_id."))
    ['Slate']
    """
    return {
        word: meaning
        for word, (pattern, meaning) in WORDS.items()
        if re.search(rf"\b{pattern}\b", text, re.IGNORECASE)
    }
