"""NumPy code in the styles that people write it, with no thought of tracing.

Each function is listed in `EXAMPLES` with a maker of arguments. The tests compare it with its plain run, and
benches/tracing.py times it.
"""

import math

import numpy as np
from scipy import special

EXAMPLES = {}


class Data:
    """Makes arguments of about `size` elements."""

    def __init__(self, size, seed=0):
        self.size, self.rng = size, np.random.default_rng(seed)
        self.side = round(size**0.5)

    def uniform(self, *shape, low=0.1, high=1.0):
        return self.rng.uniform(low, high, shape)

    def line(self, low=0.1, high=1.0):
        return self.uniform(self.size, low=low, high=high)

    def signed(self):
        return self.line(-2, 2)

    def lines(self, count):
        return [self.line() for _ in range(count)]

    def grid(self):
        return self.uniform(self.side, self.side)

    def grids(self, count):
        return [self.grid() for _ in range(count)]

    def cube(self):
        return self.uniform(*[round(self.size ** (1 / 3))] * 3)

    def rows(self, width):
        return self.uniform(self.size // width, width)

    def picture(self):
        return self.uniform(self.side, self.side // 3, 3)

    def integers(self, stop, dtype=np.int64):
        return self.rng.integers(0, stop, self.size).astype(dtype)

    def prices(self):
        return 100 + np.cumsum(self.line(-0.01, 0.01))


def example(arguments):
    def register(function):
        assert function.__name__ not in EXAMPLES
        EXAMPLES[function.__name__] = function, arguments
        return function

    return register


# Colour and pictures

LUMA = np.array([0.2126, 0.7152, 0.0722])
RGB_TO_YUV = np.array([[0.299, 0.587, 0.114], [-0.147, -0.289, 0.436], [0.615, -0.515, -0.1]])
GAMMA_TABLE = (255 * np.linspace(0, 1, 256) ** 0.45).astype(np.uint8)


@example(lambda d: [d.picture()])
def to_grey(rgb):
    return 0.299 * rgb[..., 0] + 0.587 * rgb[..., 1] + 0.114 * rgb[..., 2]


@example(lambda d: [d.rows(3)])
def luminance(rgb):
    return rgb @ LUMA


@example(lambda d: [d.rows(3)])
def to_yuv(rgb):
    return np.dot(rgb, RGB_TO_YUV.T)


@example(lambda d: [d.line(0, 1)])
def srgb_to_linear(c):
    out = np.empty_like(c)
    dark = c <= 0.04045
    out[dark] = c[dark] / 12.92
    out[~dark] = ((c[~dark] + 0.055) / 1.055) ** 2.4
    return out


@example(lambda d: [d.picture()])
def to_ycbcr(im):
    r, g, b = im[:, :, 0], im[:, :, 1], im[:, :, 2]
    out = np.zeros(im.shape)
    out[:, :, 0] = 0.299 * r + 0.587 * g + 0.114 * b
    out[:, :, 1] = 0.5 - 0.169 * r - 0.331 * g + 0.5 * b
    out[:, :, 2] = 0.5 + 0.5 * r - 0.419 * g - 0.081 * b
    return out


@example(lambda d: [d.picture()])
def xyz_to_lab(xyz):
    t = xyz / np.array([0.95047, 1.0, 1.08883])
    f = np.where(t > 0.008856, np.cbrt(t), 7.787 * t + 16 / 116)
    x, y, z = f[..., 0], f[..., 1], f[..., 2]
    return np.stack((116 * y - 16, 500 * (x - y), 200 * (y - z)), axis=-1)


@example(lambda d: [d.picture()])
def saturation(rgb):
    high, low = rgb.max(axis=2), rgb.min(axis=2)
    return np.divide(high - low, high, out=np.zeros_like(high), where=high > 0)


@example(lambda d: [d.integers(256, np.uint8)])
def gamma_by_table(pixels):
    return GAMMA_TABLE[pixels]


@example(lambda d: [d.integers(256, np.uint8), d.integers(256, np.uint8), 0.3])
def blend(a, b, alpha):
    mixed = a.astype(np.float32) * (1 - alpha) + b.astype(np.float32) * alpha
    return np.clip(mixed, 0, 255).astype(np.uint8)


@example(lambda d: [d.grid()])
def stretch(img):
    low, high = img.min(), img.max()
    if high == low:
        return np.zeros_like(img)
    return (img - low) / (high - low)


@example(lambda d: [d.grid()])
def sobel(img):
    p = np.pad(img, 1, mode="edge")
    gx = (p[:-2, 2:] + 2 * p[1:-1, 2:] + p[2:, 2:]) - (p[:-2, :-2] + 2 * p[1:-1, :-2] + p[2:, :-2])
    gy = (p[2:, :-2] + 2 * p[2:, 1:-1] + p[2:, 2:]) - (p[:-2, :-2] + 2 * p[:-2, 1:-1] + p[:-2, 2:])
    return np.hypot(gx, gy)


@example(lambda d: [d.grid(), d.uniform(3, 3)])
def correlate(img, kernel):
    h, w = img.shape
    kh, kw = kernel.shape
    out = np.zeros((h - kh + 1, w - kw + 1), dtype=img.dtype)
    for i in range(kh):
        for j in range(kw):
            out += kernel[i, j] * img[i : i + h - kh + 1, j : j + w - kw + 1]
    return out


@example(lambda d: [d.grid()])
def vignette(img):
    h, w = img.shape
    y, x = np.linspace(-1, 1, h)[:, None], np.linspace(-1, 1, w)[None, :]
    return img * np.exp(-(x**2 + y**2) / 0.8)


@example(lambda d: [d.grid()])
def halve(img):
    h, w = img.shape[0] // 2, img.shape[1] // 2
    return img[: 2 * h, : 2 * w].reshape(h, 2, w, 2).mean(axis=(1, 3))


# Finite differences


@example(lambda d: [*d.lines(2), 0.1])
def heat_step(u, v, dt):
    v[1:-1] = u[1:-1] + dt * (u[2:] - 2 * u[1:-1] + u[:-2])


@example(lambda d: [d.grid(), 0.5])
def laplacian(u, h):
    out = np.zeros_like(u)
    out[1:-1, 1:-1] = (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]) / h**2
    return out


@example(lambda d: [d.grid(), 0.2])
def diffuse_with_walls(u, r):
    new = u.copy()
    new[1:-1, 1:-1] += r * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])
    new[0, :] = new[1, :]
    new[-1, :] = 0
    new[:, 0] = 1
    new[:, -1] = new[:, -2]
    return new


@example(lambda d: [d.line(), 0.5, 5])
def upwind(u, courant, steps):
    for _ in range(steps):
        u[1:] -= courant * (u[1:] - u[:-1])
        u[0] = 1.0
    return u


@example(lambda d: [*d.lines(2), 0.25, 4])
def wave(u, before, c2, steps):
    for _ in range(steps):
        after = np.empty_like(u)
        after[1:-1] = 2 * u[1:-1] - before[1:-1] + c2 * (u[2:] - 2 * u[1:-1] + u[:-2])
        after[0] = after[-1] = 0
        before, u = u, after
    return u, before


def periodic_laplacian(z):
    return np.roll(z, 1, 0) + np.roll(z, -1, 0) + np.roll(z, 1, 1) + np.roll(z, -1, 1) - 4 * z


@example(lambda d: [*d.grids(2), 0.04, 0.06])
def gray_scott(u, v, feed, kill):
    reaction = u * v * v
    u += 0.16 * periodic_laplacian(u) - reaction + feed * (1 - u)
    v += 0.08 * periodic_laplacian(v) + reaction - (feed + kill) * v


@example(lambda d: [d.line(), 0.01, 0.1, 0.05])
def burgers(u, dt, dx, nu):
    right, left = np.roll(u, -1), np.roll(u, 1)
    return u - dt * u * (right - left) / (2 * dx) + nu * dt * (right - 2 * u + left) / dx**2


@example(lambda d: [*d.grids(2), 0.5, 0.25])
def vorticity(u, v, dx, dy):
    return np.gradient(v, dx, axis=1) - np.gradient(u, dy, axis=0)


@example(lambda d: [d.grid(), 30.0])
def slope_degrees(dem, cell):
    dy, dx = np.gradient(dem, cell)
    return np.degrees(np.arctan(np.sqrt(dx * dx + dy * dy)))


@example(lambda d: [*d.grids(2), 0.1])
def red_black(p, rhs, h):
    for k in (1, 2):
        around = p[k - 1 : -2 : 2, 1:-1] + p[k + 1 :: 2, 1:-1] + p[k:-1:2, :-2] + p[k:-1:2, 2:]
        p[k:-1:2, 1:-1] = 0.25 * (around - h * h * rhs[k:-1:2, 1:-1])


@example(lambda d: [d.line(), 0.4])
def limited_flux(q, courant):
    jump = np.diff(q)
    a, b = jump[:-1], jump[1:]
    slope = np.where(a * b > 0, np.sign(a) * np.minimum(np.abs(a), np.abs(b)), 0.0)
    return q[1:-1] + 0.5 * (1 - courant) * slope


@example(lambda d: [d.grid() > 0.6])
def life(board):
    n = sum(np.roll(board, (i, j), (0, 1)).astype(int) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j)
    return (n == 3) | (board & (n == 2))


# Indicators


@example(lambda d: [d.prices()])
def log_returns(price):
    return np.diff(np.log(price))


@example(lambda d: [d.prices()])
def sharpe(price, periods=252):
    returns = price[1:] / price[:-1] - 1
    return math.sqrt(periods) * returns.mean() / returns.std()


@example(lambda d: [d.prices()])
def max_drawdown(price):
    peak = np.maximum.accumulate(price)
    return np.max((peak - price) / peak)


@example(lambda d: [d.prices(), 5])
def moving_average(x, n):
    total = np.cumsum(x)
    total[n:] = total[n:] - total[:-n]
    return total[n - 1 :] / n


@example(lambda d: [d.prices() + 1, d.prices() - 1, d.prices()])
def true_range(high, low, close):
    previous = np.concatenate((close[:1], close[:-1]))
    return np.maximum(high - low, np.maximum(np.abs(high - previous), np.abs(low - previous)))


@example(lambda d: [d.prices(), d.line()])
def vwap(price, volume):
    return np.cumsum(price * volume) / np.cumsum(volume)


@example(lambda d: [d.prices()])
def strength(close):
    change = np.diff(close)
    gain, loss = change[change > 0].sum(), -change[change < 0].sum()
    return 100 - 100 / (1 + gain / loss)


@example(lambda d: [d.prices(), 3])
def momentum(price, lag):
    out = np.full(len(price), np.nan)
    out[lag:] = price[lag:] / price[:-lag] - 1
    return out


@example(lambda d: [d.line(80, 120), d.line(80, 120), d.line(), 0.03, 0.2])
def black_scholes(s, k, t, r, sigma):
    d1 = (np.log(s / k) + (r + sigma**2 / 2) * t) / (sigma * np.sqrt(t))
    d2 = d1 - sigma * np.sqrt(t)
    call = s * special.ndtr(d1) - k * np.exp(-r * t) * special.ndtr(d2)
    return call, call - s + k * np.exp(-r * t)


@example(lambda d: [d.signed()])
def winsorise(x, limit=1.5):
    z = (x - np.mean(x)) / np.std(x)
    z[z > limit] = limit
    z[z < -limit] = -limit
    return z


@example(lambda d: [d.signed()])
def robust_score(x):
    centre = np.median(x)
    return 0.6745 * (x - centre) / np.median(np.abs(x - centre))


# Likelihoods and losses


@example(lambda d: [np.array([0.2, 1.3]), d.signed()])
def normal_nll(theta, x):
    mu, sigma = theta
    return 0.5 * len(x) * np.log(2 * np.pi * sigma**2) + np.sum((x - mu) ** 2) / (2 * sigma**2)


@example(lambda d: [d.integers(20), d.line(1, 9)])
def poisson_loglik(k, rate):
    return np.sum(k * np.log(rate) - rate - special.gammaln(k + 1))


@example(lambda d: [d.uniform(8), d.rows(8), d.uniform(d.size // 8).round()])
def logistic_loss(w, x, y):
    z = x @ w
    return np.mean(np.logaddexp(0, z) - y * z) + 0.01 * np.dot(w, w)


@example(lambda d: [d.signed(), np.array([0.2, 0.5, 0.3]), np.array([-1.0, 0, 1]), np.array([0.5, 1, 2])])
def mixture_loglik(x, weights, means, sds):
    z = (x[:, np.newaxis] - means) / sds
    return special.logsumexp(np.log(weights / sds) - 0.5 * z**2, axis=1).sum()


@example(lambda d: [d.rows(10), d.integers(10)[: d.size // 10]])
def cross_entropy(logits, labels):
    shifted = logits - logits.max(axis=1, keepdims=True)
    log_p = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return -log_p[np.arange(logits.shape[0]), labels].mean()


@example(lambda d: [d.signed(), d.signed()])
def huber(y, predicted, delta=1.0):
    error = np.abs(y - predicted)
    return float(np.where(error <= delta, 0.5 * error**2, delta * (error - 0.5 * delta)).mean())


@example(lambda d: [d.line(), 4.0])
def student_logpdf(x, df):
    scale = math.lgamma((df + 1) / 2) - math.lgamma(df / 2) - 0.5 * math.log(df * math.pi)
    return scale - (df + 1) / 2 * np.log1p(x * x / df)


@example(lambda d: d.lines(2))
def kl_divergence(p, q):
    p, q = np.asarray(p, dtype=float), np.asarray(q, dtype=float)
    if np.any(p < 0):
        raise ValueError("probabilities cannot be negative")
    p, q = p / p.sum(), q / q.sum()
    return np.sum(special.xlogy(p, p / q))


@example(lambda d: [*d.lines(4), 3])
def adam(w, grad, m, v, t, rate=1e-3, b1=0.9, b2=0.999):
    m *= b1
    m += (1 - b1) * grad
    v[:] = b2 * v + (1 - b2) * grad**2
    w -= rate * (m / (1 - b1**t)) / (np.sqrt(v / (1 - b2**t)) + 1e-8)


@example(lambda d: [d.grid().astype(np.float32), d.uniform(d.side).astype(np.float32)])
def layer_norm(x, gain, eps=1e-5):
    return gain * (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + eps)


# Distances and geometry

EARTH_RADIUS = 6371.0


@example(lambda d: [d.line(-80, 80) for _ in range(4)])
def haversine(lat1, lon1, lat2, lon2):
    lat1, lon1, lat2, lon2 = map(np.radians, (lat1, lon1, lat2, lon2))
    a = np.sin((lat2 - lat1) / 2) ** 2 + np.cos(lat1) * np.cos(lat2) * np.sin((lon2 - lon1) / 2) ** 2
    return 2 * EARTH_RADIUS * np.arcsin(np.sqrt(a))


@example(lambda d: [d.uniform(d.side, 3)])
def pairwise(points):
    return np.sqrt(((points[:, None, :] - points[None, :, :]) ** 2).sum(axis=-1))


@example(lambda d: d.lines(2))
def cosine(a, b):
    return 1 - np.dot(a, b) / (np.linalg.norm(a) * np.linalg.norm(b))


@example(lambda d: [d.rows(3)])
def unit_vectors(v):
    return v / np.linalg.norm(v, axis=1, keepdims=True)


@example(lambda d: [d.uniform(d.size // 8, 2), d.uniform(8, 2)])
def nearest_centre(points, centres):
    return np.argmin(np.linalg.norm(points[:, None] - centres, axis=2), axis=1)


@example(lambda d: [d.rows(2)])
def path_length(path):
    return np.sum(np.sqrt(np.sum(np.diff(path, axis=0) ** 2, axis=1)))


@example(lambda d: d.lines(2))
def shoelace(x, y):
    return 0.5 * abs(np.dot(x, np.roll(y, 1)) - np.dot(y, np.roll(x, 1)))


@example(lambda d: [d.rows(3) for _ in range(3)])
def triangle_areas(a, b, c):
    return 0.5 * np.sqrt((np.cross(b - a, c - a) ** 2).sum(axis=1))


@example(lambda d: [d.rows(2), 0.7])
def rotate(points, angle):
    c, s = np.cos(angle), np.sin(angle)
    return points @ np.array([[c, s], [-s, c]])


@example(lambda d: [d.uniform(d.side, 4) + [0, 0, 1, 1]])
def box_overlaps(boxes):
    x1, y1, x2, y2 = boxes.T
    w = np.maximum(0, np.minimum(x2[:, None], x2) - np.maximum(x1[:, None], x1))
    h = np.maximum(0, np.minimum(y2[:, None], y2) - np.maximum(y1[:, None], y1))
    area = (x2 - x1) * (y2 - y1)
    return w * h / (area[:, None] + area - w * h)


# Right-hand sides of differential equations


@example(lambda d: [0.0, d.uniform(3)])
def lorenz(t, state, sigma=10.0, rho=28.0, beta=8 / 3):
    x, y, z = state
    return np.array([sigma * (y - x), x * (rho - z) - y, x * y - beta * z])


@example(lambda d: [d.uniform(3), 0.0, (0.3, 0.1)])
def sir(y, t, rates):
    beta, gamma = rates
    dydt = np.zeros(3)
    dydt[0] = -beta * y[0] * y[1]
    dydt[1] = beta * y[0] * y[1] - gamma * y[1]
    dydt[2] = gamma * y[1]
    return dydt


@example(lambda d: [0.3, d.uniform(2)])
def forced_pendulum(t, y):
    drive = 1.2 * math.cos(2 * t / 3) if t < 10 else 0.0
    return [y[1], drive - 0.5 * y[1] - math.sin(y[0])]


@example(lambda d: [d.line(), 8.0])
def lorenz96(x, forcing):
    return (np.roll(x, -1) - np.roll(x, 2)) * np.roll(x, 1) - x + forcing


@example(lambda d: [d.uniform(d.side), d.uniform(d.side), 1.5])
def kuramoto(theta, omega, coupling):
    return omega + coupling / theta.size * np.sin(theta[None, :] - theta[:, None]).sum(axis=1)


@example(lambda d: [0.0, d.uniform(d.size // 2 * 2)])
def spring_chain(t, y):
    n = len(y) // 2
    x, v = y[:n], y[n:]
    a = np.empty(n)
    a[1:-1] = x[2:] - 2 * x[1:-1] + x[:-2]
    a[0] = x[1] - 2 * x[0]
    a[-1] = x[-2] - 2 * x[-1]
    return np.concatenate((v, a))


def van_der_pol(s, mu):
    return np.stack((s[1], mu * (1 - s[0] ** 2) * s[1] - s[0]))


@example(lambda d: [d.uniform(2, d.size // 2), 1.5, 0.01])
def runge_kutta(s, mu, h):
    k1 = van_der_pol(s, mu)
    k2 = van_der_pol(s + h / 2 * k1, mu)
    k3 = van_der_pol(s + h / 2 * k2, mu)
    k4 = van_der_pol(s + h * k3, mu)
    return s + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)


@example(lambda d: [d.line(-70, 35), d.line(), d.line(0, 9), 0.5])
def spiking(v, u, current, dt):
    fired = v >= 30
    v[fired] = -65
    u[fired] += 8
    v += dt * (0.04 * v**2 + 5 * v + 140 - u + current)
    u += dt * 0.02 * (0.2 * v - u)
    return fired


# Signals and the rest


@example(lambda d: [d.line(), np.array([0.5, -1, 2, 0.25, 3])])
def horner(x, coefficients):
    y = np.zeros_like(x)
    for c in coefficients:
        y = y * x + c
    return y


@example(lambda d: [d.line(), np.linspace(0, 1, d.size)])
def trapezium(y, x):
    return np.sum((y[1:] + y[:-1]) * np.diff(x)) / 2


@example(lambda d: [d.signed() + 1j * d.signed()])
def power_in_decibels(z):
    power = z.real**2 + z.imag**2
    np.maximum(power, 1e-12, out=power)
    np.log10(power, out=power)
    power *= 10
    return power


@example(lambda d: [d.signed()])
def zero_crossings(x):
    return np.count_nonzero(np.signbit(x[1:]) != np.signbit(x[:-1]))


@example(lambda d: [d.line(-2, 0.5) + 1j * d.line(-1, 1), 12])
def escape_time(c, steps):
    z, count = np.zeros_like(c), np.zeros(c.shape, dtype=np.int64)
    for _ in range(steps):
        inside = np.abs(z) < 2
        z[inside] = z[inside] ** 2 + c[inside]
        count += inside
    return count
