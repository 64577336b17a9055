"""A second corpus: the kernels of numerical benchmarks, and functions in the styles of libraries.

Importing it adds them to `corpus.EXAMPLES`.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from corpus import example
from scipy import special, stats

# Stencils over time steps


@example(lambda d: [6, *d.lines(2)])
def jacobi_1d(steps, a, b):
    for _ in range(1, steps):
        b[1:-1] = (a[:-2] + a[1:-1] + a[2:]) * 0.33333
        a[1:-1] = (b[:-2] + b[1:-1] + b[2:]) * 0.33333


@example(lambda d: [4, *d.grids(2)])
def jacobi_2d(steps, a, b):
    for _ in range(1, steps):
        for old, new in ((a, b), (b, a)):
            new[1:-1, 1:-1] = 0.2 * (old[1:-1, 1:-1] + old[1:-1, :-2] + old[1:-1, 2:] + old[2:, 1:-1] + old[:-2, 1:-1])


@example(lambda d: [3, d.cube(), d.cube()])
def heat_3d(steps, a, b):
    inner = (slice(1, -1),) * 3
    for _ in range(steps):
        twice = 2.0 * a[inner]
        b[inner] = a[inner] + 0.125 * (
            (a[2:, 1:-1, 1:-1] - twice + a[:-2, 1:-1, 1:-1])
            + (a[1:-1, 2:, 1:-1] - twice + a[1:-1, :-2, 1:-1])
            + (a[1:-1, 1:-1, 2:] - twice + a[1:-1, 1:-1, 0:-2])
        )
        a, b = b, a


@example(lambda d: [4, *d.grids(3), d.uniform(4)])
def fdtd_2d(steps, ex, ey, hz, source):
    for t in range(steps):
        ey[0, :] = source[t]
        ey[1:, :] -= 0.5 * (hz[1:, :] - hz[:-1, :])
        ex[:, 1:] -= 0.5 * (hz[:, 1:] - hz[:, :-1])
        hz[:-1, :-1] -= 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])


def _padded_cubes(d):
    out = d.cube()
    n = len(out)
    return [d.uniform(n + 4, n + 4, n), out, d.cube()]


@example(_padded_cubes)
def horizontal_diffusion(field, out, strength):
    n, m = out.shape[0], out.shape[1]
    lap = 4.0 * field[1 : n + 3, 1 : m + 3, :] - (
        field[2 : n + 4, 1 : m + 3, :] + field[: n + 2, 1 : m + 3] + field[1 : n + 3, 2:] + field[1 : n + 3, : m + 2]
    )
    jump = lap[1:, 1 : m + 1, :] - lap[:-1, 1 : m + 1, :]
    down = np.where(jump * (field[2 : n + 3, 2 : m + 2] - field[1 : n + 2, 2 : m + 2]) > 0, 0, jump)
    jump = lap[1 : n + 1, 1:, :] - lap[1 : n + 1, :-1, :]
    across = np.where(jump * (field[2 : n + 2, 2 : m + 3] - field[2 : n + 2, 1 : m + 2]) > 0, 0, jump)
    out[:, :, :] = field[2:-2, 2:-2] - strength * (down[1:] - down[:-1] + across[:, 1:] - across[:, :-1])


@example(lambda d: [d.cube(), d.cube(), d.cube(), 3.0])
def vertical_advection(tendency, u, w, rate):
    rows, columns, levels = u.shape
    upper = np.ndarray((rows, columns, levels), dtype=u.dtype)
    right = np.ndarray((rows, columns, levels), dtype=u.dtype)
    below = np.ndarray((rows, columns), dtype=u.dtype)
    for k in range(1):
        upper[:, :, k] = 0.125 * w[:, :, k + 1]
        right[:, :, k] = rate * u[:, :, k] + tendency[:, :, k]
        inverse = 1.0 / (rate - upper[:, :, k])
        upper[:, :, k] = upper[:, :, k] * inverse
        right[:, :, k] = right[:, :, k] * inverse
    for k in range(1, levels - 1):
        lower = -0.125 * w[:, :, k]
        upper[:, :, k] = 0.125 * w[:, :, k + 1]
        right[:, :, k] = rate * u[:, :, k] + tendency[:, :, k] - lower * (u[:, :, k - 1] - u[:, :, k])
        inverse = 1.0 / (rate - lower - upper[:, :, k] - upper[:, :, k - 1] * lower)
        upper[:, :, k] = upper[:, :, k] * inverse
        right[:, :, k] = (right[:, :, k] - right[:, :, k - 1] * lower) * inverse
    below[:] = u[:, :, -1]
    for k in range(levels - 2, -1, -1):
        solved = right[:, :, k] - upper[:, :, k] * below[:, :]
        below[:] = solved
        tendency[:, :, k] = rate * (solved - u[:, :, k])


@example(lambda d: [3, 12, d.uniform(12, 12)])
def seidel(steps, n, a):
    for _ in range(steps - 1):
        for i in range(1, n - 1):
            above, under = a[i - 1], a[i + 1]
            a[i, 1:-1] += above[:-2] + above[1:-1] + above[2:] + a[i, 2:] + under[:-2] + under[1:-1] + under[2:]
            for j in range(1, n - 1):
                a[i, j] += a[i, j - 1]
                a[i, j] /= 9.0


@example(lambda d: [2, min(d.side, 30), d.uniform(min(d.side, 30), min(d.side, 30))])
def alternating_directions(steps, n, u):
    v, p, q = (np.empty(u.shape, dtype=u.dtype) for _ in range(3))
    r = 1.0 / steps / (1.0 / n) ** 2
    side, centre = -r / 2.0, 1.0 + r
    for _ in range(1, steps + 1):
        for old, new in ((u, v), (v.T, u.T)):
            new[0, 1 : n - 1] = new[n - 1, 1 : n - 1] = 1.0
            new[:, 0] = new[:, -1] = 0.5
            p[1 : n - 1, 0] = 0.0
            q[1 : n - 1, 0] = new[0, 1 : n - 1]
            for j in range(1, n - 1):
                pivot = side * p[1 : n - 1, j - 1] + centre
                p[1 : n - 1, j] = -side / pivot
                q[1 : n - 1, j] = (old[j, : n - 2] + old[j, 1 : n - 1] - side * q[1 : n - 1, j - 1]) / pivot
            for j in range(n - 2, 0, -1):
                new[j, 1 : n - 1] = p[1 : n - 1, j] * new[j + 1, 1 : n - 1] + q[1 : n - 1, j]


def relax_pressure(sweeps, p, b, dx, dy):
    for _ in range(sweeps):
        old = p.copy()
        around = (old[1:-1, 2:] + old[1:-1, 0:-2]) * dy**2 + (old[2:, 1:-1] + old[0:-2, 1:-1]) * dx**2
        p[1:-1, 1:-1] = around / (2 * (dx**2 + dy**2)) - dx**2 * dy**2 / (2 * (dx**2 + dy**2)) * b[1:-1, 1:-1]
        p[:, -1] = p[:, -2]
        p[0, :] = p[1, :]
        p[:, 0] = p[:, 1]
        p[-1, :] = 0


@example(lambda d: [2, 3, *d.grids(3), 1e-3, 0.1, 0.1, 0.1])
def cavity_flow(steps, sweeps, u, v, p, dt, dx, dy, nu):
    b = np.zeros(u.shape)
    for _ in range(steps):
        un, vn = u.copy(), v.copy()
        ux, vy = (u[1:-1, 2:] - u[1:-1, :-2]) / (2 * dx), (v[2:, 1:-1] - v[:-2, 1:-1]) / (2 * dy)
        b[1:-1, 1:-1] = 1 / dt * (ux + vy) - ux**2 - vy**2
        relax_pressure(sweeps, p, b, dx, dy)
        for new, old, push in ((u, un, p[1:-1, 2:] - p[1:-1, :-2]), (v, vn, p[2:, 1:-1] - p[:-2, 1:-1])):
            here = old[1:-1, 1:-1]
            new[1:-1, 1:-1] = (
                here
                - un[1:-1, 1:-1] * dt / dx * (here - old[1:-1, :-2])
                - vn[1:-1, 1:-1] * dt / dy * (here - old[:-2, 1:-1])
                - dt / (2 * dx) * push
                + nu * dt / dx**2 * (old[1:-1, 2:] + old[1:-1, :-2] + old[2:, 1:-1] + old[:-2, 1:-1] - 4 * here)
            )
        u[0, :] = u[:, 0] = u[:, -1] = 0
        u[-1, :] = 1
        v[0, :] = v[-1, :] = v[:, 0] = v[:, -1] = 0


@example(lambda d: [*d.grids(2), 0.01, 0.1, 1.0])
def channel_step(u, p, dt, dx, force):
    un = u.copy()
    u[1:-1, 1:-1] = un[1:-1, 1:-1] * (1 - dt / dx * (un[1:-1, 1:-1] - un[1:-1, :-2])) + force * dt
    u[1:-1, -1] = un[1:-1, -1] - dt / (2 * dx) * (p[1:-1, 0] - p[1:-1, -2]) + force * dt
    u[1:-1, 0] = un[1:-1, 0] - dt / (2 * dx) * (p[1:-1, 1] - p[1:-1, -1]) + force * dt
    u[0, :] = u[-1, :] = 0
    return (np.sum(u) - np.sum(un)) / np.sum(u)


# Other kernels


@example(lambda d: d.lines(4))
def arc_distance(theta_1, phi_1, theta_2, phi_2):
    h = np.sin((theta_2 - theta_1) / 2) ** 2 + np.cos(theta_1) * np.cos(theta_2) * np.sin((phi_2 - phi_1) / 2) ** 2
    return 2 * np.arctan2(np.sqrt(h), np.sqrt(1 - h))


@example(lambda d: [d.uniform(2, 2, d.side // 2, d.side // 2).astype(np.float32)])
def softmax(x):
    weights = np.exp(x - np.max(x, axis=-1, keepdims=True))
    return weights / np.sum(weights, axis=-1, keepdims=True)


@example(lambda d: [d.grid()])
def add_trace(a):
    total = 0.0
    for i in range(a.shape[0]):
        total += np.tanh(a[i, i])
    return a + total


@example(lambda d: [d.integers(1000), d.integers(1000), np.int64(4), np.int64(3), np.int64(9)])
def clip_and_scale(first, second, a, b, c):
    return np.clip(first, 2, 10) * a + second * b + c


def accelerations(position, mass, softening):
    x, y, z = position[:, 0:1], position[:, 1:2], position[:, 2:3]
    dx, dy, dz = x.T - x, y.T - y, z.T - z
    inverse = dx**2 + dy**2 + dz**2 + softening**2
    inverse[inverse > 0] = inverse[inverse > 0] ** (-1.5)
    return np.hstack(((dx * inverse) @ mass, (dy * inverse) @ mass, (dz * inverse) @ mass))


def potential(position, mass):
    r = np.sqrt(((position[:, None] - position) ** 2).sum(2))
    r[r > 0] = 1.0 / r[r > 0]
    return np.sum(np.triu(-(mass * mass.T) * r, 1))


@example(lambda d: [d.uniform(d.side, 1), d.uniform(d.side, 3), d.uniform(d.side, 3), 3, 0.01, 0.1])
def n_bodies(mass, position, velocity, steps, dt, softening):
    velocity -= np.mean(mass * velocity, axis=0) / np.mean(mass)
    a = accelerations(position, mass, softening)
    energy = np.ndarray(steps, dtype=np.float64)
    for i in range(steps):
        velocity += a * dt / 2.0
        position += velocity * dt
        a = accelerations(position, mass, softening)
        velocity += a * dt / 2.0
        energy[i] = 0.5 * np.sum(mass * velocity**2) + potential(position, mass)
    return energy


@example(lambda d: [-1.75, 0.25, -1.0, 1.0, d.side, d.side, 10])
def mandelbrot(left, right, bottom, top, columns, rows, steps, horizon=2.0):
    c = np.linspace(left, right, columns, dtype=np.float64) + np.linspace(bottom, top, rows)[:, None] * 1j
    count, z = np.zeros(c.shape, dtype=np.int64), np.zeros(c.shape, dtype=np.complex128)
    for n in range(steps):
        near = np.less(abs(z), horizon)
        count[near] = n
        z[near] = z[near] ** 2 + c[near]
    count[count == steps - 1] = 0
    return z, count


@example(lambda d: [*d.lines(2), 5])
def ring_means(data, radius, rings):
    outermost = radius.max()
    means = np.zeros(rings, dtype=np.float64)
    for i in range(rings):
        inside = np.logical_and(outermost * i / rings <= radius, radius < outermost * (i + 1) / rings)
        means[i] = data[inside].mean()
    return means


@example(lambda d: [*d.lines(2), 5])
def ring_means_by_histogram(data, radius, rings):
    return np.histogram(radius, rings, weights=data)[0] / np.histogram(radius, rings)[0]


@example(lambda d: [d.grid(), d.uniform(d.side)])
def normal_product(a, x):
    return (a @ x) @ a


@example(lambda d: [1.5, 1.2, *d.grids(3)])
def scaled_product(alpha, beta, c, a, b):
    c[:] = alpha * a @ b + beta * c


@example(lambda d: [1.5, d.grid(), d.uniform(d.side), d.uniform(d.side), d.uniform(d.side)])
def rank_one_update(beta, a, u, v, x):
    a += np.outer(u, v)
    x += beta * u @ a


@example(lambda d: [d.uniform(10, 10) + 9 * np.eye(10), d.uniform(10), d.uniform(10)])
def forward_substitution(lower, x, b):
    for i in range(x.shape[0]):
        x[i] = (b[i] - lower[i, :i] @ x[:i]) / lower[i, i]


@example(lambda d: [np.eye(8) * 9 + 1])
def cholesky_in_place(a):
    for i in range(a.shape[0]):
        for j in range(i):
            a[i, j] -= np.dot(a[i, :j], a[j, :j])
            a[i, j] /= a[j, j]
        a[i, i] = np.sqrt(a[i, i] - np.dot(a[i, :i], a[i, :i]))


@example(lambda d: [d.integers(99, np.int32)[:100].reshape(10, 10)])
def shortest_paths(path):
    for k in range(path.shape[0]):
        path[:] = np.minimum(path[:], np.add.outer(path[:, k], path[k, :]))


@example(lambda d: [d.rows(6)])
def correlation(data):
    m = data.shape[1]
    spread = np.std(data, axis=0)
    spread[spread <= 0.1] = 1.0
    data -= np.mean(data, axis=0)
    data /= np.sqrt(float(len(data))) * spread
    corr = np.eye(m, dtype=data.dtype)
    for i in range(m - 1):
        corr[i + 1 : m, i] = corr[i, i + 1 : m] = data[:, i] @ data[:, i + 1 : m]
    return corr


@example(lambda d: [d.uniform(8) / 9])
def levinson(r):
    y = np.empty_like(r)
    alpha, beta = -r[0], 1.0
    y[0] = -r[0]
    for k in range(1, r.shape[0]):
        beta *= 1.0 - alpha * alpha
        alpha = -(r[k] + np.dot(np.flip(r[:k]), y[:k])) / beta
        y[:k] += alpha * np.flip(y[:k])
        y[k] = alpha
    return y


@example(lambda d: [d.uniform(2, 6, 6, 3).astype(np.float32), d.uniform(2, 2, 3, 4).astype(np.float32)])
def convolution_layer(pictures, weights):
    k, side = weights.shape[0], pictures.shape[1] - weights.shape[0] + 1
    out = np.empty((len(pictures), side, side, weights.shape[3]), dtype=np.float32)
    for i in range(side):
        for j in range(side):
            window = pictures[:, i : i + k, j : j + k, :, np.newaxis]
            out[:, i, j, :] = np.sum(window * weights[np.newaxis], axis=(1, 2, 3))
    return np.maximum(out, 0)


@example(lambda d: [0.25, d.uniform(min(d.side, 40), 16)])
def recursive_blur(alpha, picture):
    k = (1.0 - np.exp(-alpha)) ** 2 / (1.0 + alpha * np.exp(-alpha) - np.exp(2.0 * alpha))
    b1, b2 = 2.0 ** (-alpha), -np.exp(-2.0 * alpha)
    y = np.empty_like(picture)
    y[:, 0] = k * picture[:, 0]
    y[:, 1] = k * picture[:, 1] + b1 * y[:, 0]
    for j in range(2, picture.shape[1]):
        y[:, j] = k * picture[:, j] + b1 * y[:, j - 1] + b2 * y[:, j - 2]
    return y


# In the styles of libraries


@example(lambda d: [d.picture()])
def to_hsv(rgb):
    rgb = np.asanyarray(rgb)
    if rgb.shape[-1] != 3:
        raise ValueError(f"the last axis must have 3 channels, and the shape is {rgb.shape}")
    out = np.empty_like(rgb)
    value, delta = rgb.max(-1), np.ptp(rgb, axis=-1)
    with np.errstate(invalid="ignore"):
        saturation = delta / value
        saturation[delta == 0.0] = 0.0
        for channel in range(3):
            top = rgb[..., channel] == value
            out[top, 0] = 2.0 * channel + (rgb[top, (channel + 1) % 3] - rgb[top, (channel + 2) % 3]) / delta[top]
    out[..., 0] = (out[..., 0] / 6.0) % 1.0
    out[..., 1], out[..., 2] = saturation, value
    out[np.isnan(out)] = 0
    return out


@example(lambda d: [d.line(0, 40)])
def piecewise_curve(t):
    t = np.atleast_1d(np.asarray(t, dtype=np.float64))
    return np.piecewise(t, [t < 10, t >= 30], [lambda t: t / 10, 0.0, lambda t: (30 - t) / 20])


@example(lambda d: [d.signed()])
def by_positions(x):
    y = np.ones(x.shape, dtype=x.dtype)
    far = np.where(np.abs(x) > 1e-3)
    y[far] = np.sin(x[far]) / x[far]
    return y, np.where(x > 1.9)[0]


@example(lambda d: [d.signed(), 0.3])
def in_any_library(x, slope):
    xp = x.__array_namespace__()
    x = xp.astype(x, xp.result_type(x.dtype, xp.float32))
    return xp.where(x > 0, x, slope * xp.expm1(x)) / xp.sum(xp.ones_like(x))


@example(lambda d: [d.line(80, 120), 100.0, 0.5])
def option_by_distribution(s, k, t):
    d1 = (np.log(s / k) + 0.05 * t) / (0.2 * math.sqrt(t))
    return s * stats.norm.cdf(d1) - k * stats.norm.pdf(d1) * stats.norm.ppf(0.975)


@example(lambda d: [d.line(), d.line(1, 5)])
def beta_terms(x, a):
    return special.xlog1py(a - 1, -x / 2) + special.digamma(a) - special.erfc(x) + special.logit(x / 2) + special.j0(x)


@dataclass
class Medium:
    speed: float
    damping: np.ndarray
    is_periodic: bool = True

    @property
    def stiffness(self):
        return self.speed**2

    def curvature(self, u):
        return np.diff(np.pad(u, 1, mode="wrap" if self.is_periodic else "constant"), n=2)


@example(lambda d: [Medium(0.5, d.line()), *d.lines(2)])
def damped_wave(medium, u, v):
    v += medium.stiffness * medium.curvature(u) - medium.damping * v
    u += 0.1 * v


class Summary(NamedTuple):
    low: float
    mean: float
    count: int


@example(lambda d: [d.signed(), {"floor": -1.0, "scale": 2}])
def summarise(x, options):
    kept = x[np.isfinite(x) & (x > options["floor"])] * options.get("scale", 1)
    return {"kept": Summary(float(kept.min()), kept.mean(), len(kept)), "quartiles": np.percentile(x, [25, 75])}


@example(lambda d: [d.prices(), 5])
def bollinger(price, window):
    windows = np.lib.stride_tricks.sliding_window_view(price, window)
    middle, width = windows.mean(axis=-1), 2 * windows.std(axis=-1)
    gap = np.full(window - 1, np.nan)
    return np.r_[gap, middle - width], np.append(gap, middle + width)


@example(lambda d: [d.line(), 5])
def smooth(x, width):
    return np.convolve(x, np.hanning(width) / np.hanning(width).sum(), mode="same")


@example(lambda d: [d.uniform(64), 0.1])
def spectral_derivative(u, dx):
    k = 2 * np.pi * np.fft.fftfreq(u.size, dx)
    return np.real(np.fft.ifft(1j * k * np.fft.fft(u)))


@example(lambda d: [d.line(), d.integers(7)])
def centre_groups(x, key):
    return x - (np.bincount(key, weights=x) / np.bincount(key))[key]


@example(lambda d: [d.line(0, 9), d.line(), 10])
def deposit(position, charge, cells):
    density = np.zeros(cells + 1)
    cell = np.floor(position).astype(int)
    np.add.at(density, cell, charge * (1 - (position - cell)))
    density[cell[:1] + 1] += 1
    return density


@example(lambda d: [d.uniform(9, 9), d.line(0, 7.9), d.line(0, 7.9)])
def bilinear(table, x, y):
    i, j = x.astype(np.intp), y.astype(np.intp)
    s, t = x - i, y - j
    return (1 - s) * ((1 - t) * table[i, j] + t * table[i, j + 1]) + s * (
        (1 - t) * table[i + 1, j] + t * table[i + 1, j + 1]
    )


@example(lambda d: [d.side, 1.5])
def gaussian_kernel(n, sigma):
    x, y = np.meshgrid(np.arange(n) - n // 2, np.arange(n) - n // 2, indexing="ij")
    g = np.exp(-(x**2 + y**2) / (2.0 * sigma**2))
    return g / g.sum()


@example(lambda d: [d.rows(3), d.uniform(d.size // 3)])
def weighted_moments(points, weights):
    centred = points - np.average(points, axis=0, weights=weights)
    return np.einsum("ij,ij->i", centred, centred), np.trapezoid(weights, dx=0.1), np.cov(centred.T)


@example(lambda d: [d.line(0, 6), 0.3])
def kepler(mean_anomaly, eccentricity):
    e = mean_anomaly.copy()
    for _ in range(50):
        step = (e - eccentricity * np.sin(e) - mean_anomaly) / (1 - eccentricity * np.cos(e))
        e -= step
        if np.max(np.abs(step)) < 1e-9:
            break
    return e


@example(lambda d: [d.uniform(9, d.side // 3, d.side // 3), 0.6])
def lattice_boltzmann(f, tau):
    cx, cy = np.array([0, 0, 1, 1, 1, 0, -1, -1, -1]), np.array([0, 1, 1, 0, -1, -1, -1, 0, 1])
    weights = np.array([16, 4, 1, 4, 1, 4, 1, 4, 1]) / 36
    for i, x, y in zip(range(9), cx, cy):
        f[i] = np.roll(np.roll(f[i], x, axis=1), y, axis=0)
    rho = np.sum(f, 0)
    ux, uy = np.sum(f * cx[:, None, None], 0) / rho, np.sum(f * cy[:, None, None], 0) / rho
    settled = np.zeros(f.shape)
    for i, (x, y, w) in enumerate(zip(cx, cy, weights)):
        along = x * ux + y * uy
        settled[i] = rho * w * (1 + 3 * along + 4.5 * along**2 - 1.5 * (ux**2 + uy**2))
    f += -(1.0 / tau) * (f - settled)


@example(lambda d: [d.line(), 0.5, 2.0])
def stable_step(u, dx, longest):
    speed = max(np.abs(u).max(), 1e-12)
    dt = min(0.4 * dx / speed, longest)
    return u - dt / dx * np.ediff1d(u * u / 2, to_begin=0), dt


@example(lambda d: [d.rows(4), d.integers(4)[: d.size // 4]])
def softmax_gradient(scores, labels):
    p = special.softmax(scores, axis=1)
    p[np.arange(len(labels)), labels] -= 1
    return p / len(labels), np.eye(4)[labels], np.sort(p, axis=1)[:, -2:]
