"""Learn to read a sudoku's handwritten givens with no digit labels: only the empty cells' solutions are known."""

import numpy as np
from digits import SHIPPED, arguments, fit, images, logits_of

from boards import compile_sudoku, deal, read_boards  # isort: skip

import jointinf as ji
from jointinf import nn

parser = arguments(__doc__, epochs=1)
parser.add_argument("--boards", type=int, default=9000, help="how many to learn from")
parser.add_argument("-k", type=int, default=1, help="how many readings of a board count")
args = parser.parse_args()
train, test = images(args)

# The last tenth of the boards is for the test, and with --validate the tenth before it takes its place.
boards = read_boards(args.data / "sudoku/satnet_10000.txt.gz" if args.data else SHIPPED / "boards.txt")
tenth = len(boards.givens) // 10
first = (8 if args.validate else 9) * tenth
learning, scoring = boards.select(slice(min(first, args.boards))), boards.select(slice(first, first + tenth))
problem, cells = compile_sudoku()

written, dealt = learning.givens > 0, deal(learning.givens, train.labels, args.seed)
known = np.ma.array(learning.solutions * ~written, mask=written)


def loss(read, items):
    on = written[items]
    rows = read(train.images[dealt[items][on]])
    logits = rows.new_zeros(*on.shape, 10)
    logits[on] = rows
    scores = ji.Scores(logits=logits, values=range(10), observed=on)
    return -nn.log_evidence(problem, scores, given=known[items], k=args.k).sum() / len(rows)


logits = logits_of(fit(args, loss, len(dealt), written.sum((1, 2)).mean()), test)
solved = []
for seed in range(5):
    scores = ji.Scores(
        logits=logits[deal(scoring.givens, test.labels, seed)], values=range(10), observed=scoring.givens > 0
    )
    solved.append((problem.solve_batch(scores).value(cells, fill=0) == scoring.solutions).all((1, 2)))
digits = (logits.argmax(1) == test.labels)[test.labels > 0]
print(f"digits right: {digits.mean():.2%}; boards right, over 5 deals of the images: {np.mean(solved):.2%}")
