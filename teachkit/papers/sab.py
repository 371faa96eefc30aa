"""Ke et al., Sparse Attentive Backtracking, arXiv:1809.03702v1.

SAB's settings are (k_trunc, k_top[, k_att]). A column is a delay, a length or a data set. Copying is scored on the
last 10 symbols, and the models of TRANSFER were trained at delay 100.
"""

from teachkit.papers import Table

COPYING = Table(
    "SAB paper, Table 1, p. 7",
    "accuracy (%)",
    {
        "LSTM": {100: 99.8, 200: 56.0, 300: 35.9},
        "full attention": {100: 100.0, 200: 100.0, 300: 100.0},
        "LSTM, truncated at 20": {100: 30.5, 200: 35.8, 300: 25.7},
        "SAB (1, 1)": {100: 57.9, 200: 39.9, 300: 43.1},
        "SAB (5, 5)": {100: 100.0, 200: 100.0, 300: 99.9},
    },
)
ABLATIONS = Table(
    "SAB paper, Tables 1 and 3, pp. 7-8",
    "accuracy (%)",
    {
        "SAB (1, 1)": {100: 57.9},
        "SAB (1, 1), no mental updates": {100: 49.0},
        "SAB (5, 5)": {100: 100.0},
        "SAB (5, 5), no mental updates": {100: 98.3},
        "SAB (10, 10)": {100: 100.0},
        "SAB (10, 10), no mental updates": {100: 99.6},
        "full attention, truncated at 5": {100: 40.5},
    },
)
TRANSFER = Table("SAB paper, Table 5, p. 8", "accuracy (%)", {"SAB": {5000: 41.0}})
ADDING = Table(
    "SAB paper, Table 2, p. 7",
    'loss, which the table calls "CE"',
    {
        "LSTM": {200: 4.59e-6, 400: 1.554e-7},
        "full attention": {200: 5.541e-8, 400: 4.972e-7},
        "LSTM, truncated at 50": {200: 3.0e-4},
        "LSTM, truncated at 100": {400: 6.8e-4},
        "SAB (10, 10)": {200: 2.0e-6, 400: 1.001e-5},
    },
)
LANGUAGE = Table(
    "SAB paper, Table 2, p. 7",
    "test bits per character",
    {
        "LSTM": {"ptb": 1.36, "text8": 1.42},
        "LSTM, truncated at 5": {"ptb": 1.44, "text8": 1.56},
        "LSTM, truncated at 20": {"ptb": 1.40},
        "SAB (10, 5, 10)": {"ptb": 1.42, "text8": 1.47},
        "SAB (10, 10, 10)": {"ptb": 1.40, "text8": 1.45},
        "SAB (20, 10, 20)": {"ptb": 1.37, "text8": 1.44},
    },
)
IMAGES = Table(
    "SAB paper, Table 4, p. 8",
    "test accuracy (%)",
    {
        "LSTM": {"pmnist": 90.3, "cifar10": 58.3},
        "SAB": {"pmnist": 94.2, "cifar10": 64.5},
        "Transformer": {"pmnist": 97.9, "cifar10": 62.2},
    },
)
LANGUAGE_SUPPLEMENT = Table(
    "SAB paper, Table 6, p. 12", "test bits per character", {"SAB (10, 10, 10)": {"text8": 1.44}}
)
