"""The LSTM cell between its matrix products, for one sequence at one step."""

from teachkit_kernels.cpu.maths import ONE, Array, copy, helper, sigmoid, tanh
from teachkit_kernels.tape import Tape


@helper
def inputs(tape: Tape, t: int, b: int, out: Array) -> None:
    """out = [x; h; 1]."""
    copy(tape.x[t, b], out)
    copy(tape.features[t, b, : tape.cells.shape[2]], out[tape.x.shape[2] :])
    out[-1] = 1


@helper
def forward(logits: Array, c_before: Array, gates: Array, c: Array, provisional: Array) -> None:
    n = len(c)
    for part in range(4):
        source = logits[part * n : part * n + n]
        target = gates[part * n : part * n + n]
        if part == 2:
            for j in range(n):
                target[j] = tanh(source[j])
        else:
            for j in range(n):
                target[j] = sigmoid(source[j])
    i = gates[:n]
    f = gates[n:]
    g = gates[2 * n :]
    o = gates[3 * n :]
    for j in range(n):
        c[j] = f[j] * c_before[j] + i[j] * g[j]
        provisional[j] = o[j] * tanh(c[j])


@helper
def backward(gates: Array, c_before: Array, c: Array, d_h: Array, d_c: Array, d_logits: Array, h: Array) -> None:
    """Fills `d_logits`, takes `d_c` one step back, and recovers the provisional state `h`."""
    n = len(c)
    i = gates[:n]
    f = gates[n:]
    g = gates[2 * n :]
    o = gates[3 * n :]
    d_i = d_logits[:n]
    d_f = d_logits[n:]
    d_g = d_logits[2 * n :]
    d_o = d_logits[3 * n :]
    for j in range(n):
        squashed = tanh(c[j])
        h[j] = o[j] * squashed
        d_o[j] = d_h[j] * squashed * o[j] * (ONE - o[j])
        d_c[j] += d_h[j] * o[j] * (ONE - squashed * squashed)
    for j in range(n):
        d_i[j] = d_c[j] * g[j] * i[j] * (ONE - i[j])
        d_g[j] = d_c[j] * i[j] * (ONE - g[j] * g[j])
    for j in range(n):
        d_f[j] = d_c[j] * c_before[j] * f[j] * (ONE - f[j])
        d_c[j] *= f[j]
