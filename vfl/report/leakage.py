"""What each role learns in each protocol. The security page has the details."""

_ALIGNMENT = "Which ids are shared, and how many rows the other side has."
_FINAL = "After training, the hosts' summed score for each row."
_HOST_GRADIENT = (
    "The gradient of its own columns in each step, which correlates them with the labels."
)
_TREE_GUEST = [
    _ALIGNMENT,
    "The sums of gradients for each of a host's candidate splits, under opaque ids.",
    "Which rows go left at each host split, but not its column or threshold.",
]
_TREE_HOST = [
    _ALIGNMENT,
    "Which rows share a node. That shows the labels approximately, most of all in the first trees.",
    "Its own splits, and their shares of the gain.",
]

LEARNS = {
    "hetero_lr": {
        "guest": [_ALIGNMENT, "Its own gradient and the loss in each step.", _FINAL],
        "host": [_ALIGNMENT, _HOST_GRADIENT],
        "coordinator": [
            "The numbers of columns, batches and rounds. All that it decrypts is masked."
        ],
    },
    "vflwc": {
        "guest": [
            _ALIGNMENT,
            "Each host's score for each row in each round: one linear mix of its columns a round.",
            _FINAL,
        ],
        "host": [
            _ALIGNMENT,
            _HOST_GRADIENT,
            "The rounded curvature, which hints at the rate of positives.",
        ],
    },
    "secureboost": {"guest": _TREE_GUEST, "host": _TREE_HOST},
    "vf2boost": {
        "guest": _TREE_GUEST,
        "host": [*_TREE_HOST, "The partitions of the guest's splits that were rolled back, too."],
    },
}
