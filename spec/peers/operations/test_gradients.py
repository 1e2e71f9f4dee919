"""Gradients, against finite differences, and training, against the same steps in NumPy."""

import numpy as np
from compare import agree, each
from samples import integers, normal
from test_layers import convolve, softmax, windows
from tinygrad import Context, TinyJit
from tinygrad.nn.optim import Adam


def differences(function, *inputs, step=1e-6):
    gradients = [np.empty_like(array) for array in inputs]
    for array, gradient in zip(inputs, gradients, strict=True):
        for index, value in np.ndenumerate(array.copy()):
            array[index] = value + step
            above = function(*inputs)
            array[index] = value - step
            below = function(*inputs)
            array[index] = value
            gradient[index] = (above - below) / (2 * step)
    return gradients


@each(
    "operation, reference, shapes",
    {
        "quotient": (
            lambda x, y: x.sin() / y.exp(),
            lambda x, y: np.sin(x) / np.exp(y),
            [(6, 7), (7,)],
        ),
        "product": (lambda x, y: (x @ y).tanh(), lambda x, y: np.tanh(x @ y), [(5, 8), (8, 6)]),
        "softmax": (lambda x: x.softmax(), softmax, [(4, 10)]),
        "deviation": (lambda x: x.exp().std(1), lambda x: np.exp(x).std(1, ddof=1), [(4, 12)]),
        "convolution": (lambda x, w: x.conv2d(w), convolve, [(1, 2, 6, 6), (3, 2, 3, 3)]),
        "max_pooling": (
            lambda x: x.max_pool2d(),
            lambda x: windows(x, 2, stride=2).max((4, 5)),
            [(1, 2, 6, 8)],
        ),
        "padded_slice": (lambda x: x[::2].pad((1, 2)), lambda x: np.pad(x[::2], (1, 2)), [(21,)]),
    },
)
def test_gradient(operation, reference, shapes):
    agree(
        lambda *inputs: operation(*inputs).square().sum().gradient(*inputs),
        lambda *inputs: differences(lambda *at: np.square(reference(*at)).sum(), *inputs),
        *(normal(*shape) for shape in shapes),
        tolerance=1e-4,
    )


STEPS = 4
RATE = 0.01


def train(examples, labels, hidden, output):
    optimizer = Adam([hidden, output], lr=RATE)

    # From the third call on, tinygrad replays the launches, in memory that it has planned to share.
    @TinyJit
    def step():
        optimizer.zero_grad()
        loss = ((examples @ hidden).tanh() @ output).sparse_categorical_crossentropy(labels)
        return loss.backward().realize(*optimizer.schedule_step())

    with Context(TRAINING=1):
        for _ in range(STEPS):
            loss = step()
    return loss, hidden, output


def train_in_numpy(examples, labels, *weights):
    def loss_of(hidden, output):
        chances = softmax(np.tanh(examples @ hidden) @ output)
        return -np.log(chances[np.arange(len(labels)), labels]).mean()

    means, squares = [0, 0], [0, 0]
    for step in range(1, STEPS + 1):
        loss = loss_of(*weights)
        for i, gradient in enumerate(differences(loss_of, *weights)):
            means[i] = 0.9 * means[i] + 0.1 * gradient
            squares[i] = 0.999 * squares[i] + 0.001 * gradient**2
            scale = np.sqrt(squares[i] / (1 - 0.999**step)) + 1e-8
            weights[i][...] -= RATE * means[i] / (1 - 0.9**step) / scale
    return loss, *weights


def test_training_with_adam():
    inputs = normal(32, 8), integers(0, 3, 32), normal(8, 16) / 3, normal(16, 4) / 4
    agree(train, train_in_numpy, *inputs, tolerance=1e-4)
