"""A second corpus: numerical kernels with loops over steps or rows, and functions in the styles of libraries.

Importing it adds them to `corpus.EXAMPLES`.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from corpus import example
from scipy import special, stats

# Stencils over time steps


@example(lambda d: [*d.lines(2), 5])
def jacobi_1d(rod, spare, sweeps):
    for _ in range(sweeps):
        for old, new in ((rod, spare), (spare, rod)):
            new[1:-1] = 0.5 * old[1:-1] + 0.25 * (old[:-2] + old[2:])


@example(lambda d: [*d.grids(2), 6])
def jacobi_2d(plate, spare, sweeps):
    for _ in range(sweeps):
        around = plate[:-2, 1:-1] + plate[2:, 1:-1] + plate[1:-1, :-2] + plate[1:-1, 2:]
        spare[1:-1, 1:-1] = plate[1:-1, 1:-1] / 2 + around / 8
        plate, spare = spare, plate


@example(lambda d: [d.cube(), d.cube(), 0.1, 3])
def heat_3d(block, spare, rate, steps):
    inner = (slice(1, -1),) * 3
    for _ in range(steps):
        faces = block[:-2, 1:-1, 1:-1] + block[2:, 1:-1, 1:-1] + block[1:-1, :-2, 1:-1] + block[1:-1, 2:, 1:-1]
        faces += block[1:-1, 1:-1, :-2] + block[1:-1, 1:-1, 2:]
        spare[inner] = (1 - 6 * rate) * block[inner] + rate * faces
        block, spare = spare, block


@example(lambda d: [*d.grids(3), d.uniform(4), 0.6])
def fdtd_2d(pressure, vx, vy, pulse, courant):
    """Sound on a staggered grid, from a loudspeaker along one wall."""
    for t in range(len(pulse)):
        vx[:, :-1] += courant * (pressure[:, :-1] - pressure[:, 1:])
        vy[:-1] += courant * (pressure[:-1] - pressure[1:])
        outflow = (vx[1:, 1:] - vx[1:, :-1]) + (vy[1:, 1:] - vy[:-1, 1:])
        pressure[1:, 1:] -= courant * outflow
        pressure[0] = pulse[t]


def _padded_cubes(d):
    out = d.cube()
    n = len(out)
    return [d.uniform(n + 4, n + 4, n), d.cube(), out]


@example(_padded_cubes)
def horizontal_diffusion(field, strength, out):
    """Diffusion of the fourth order within each level, without the fluxes that would sharpen a slope."""
    core = field[1:-1, 1:-1]
    bend = field[:-2, 1:-1] + field[2:, 1:-1] + field[1:-1, :-2] + field[1:-1, 2:] - 4 * core
    south, east = bend[1:, 1:-1] - bend[:-1, 1:-1], bend[1:-1, 1:] - bend[1:-1, :-1]
    south = np.where(south * (core[1:, 1:-1] - core[:-1, 1:-1]) < 0, south, 0)
    east = np.where(east * (core[1:-1, 1:] - core[1:-1, :-1]) < 0, east, 0)
    out[:, :, :] = core[1:-1, 1:-1] - strength * ((south[1:] - south[:-1]) + (east[:, 1:] - east[:, :-1]))


@example(lambda d: [d.cube(), d.cube(), 0.5])
def vertical_mixing(heat, mixing, dt):
    """An implicit step in each column, by the Thomas algorithm."""
    levels = heat.shape[2]
    factor = np.ndarray(heat.shape, dtype=heat.dtype)
    pivot = np.ndarray(heat.shape[:2], dtype=heat.dtype)
    pivot[:] = 1 + dt * mixing[:, :, 0]
    heat[:, :, 0] /= pivot
    for level in range(1, levels):
        link = dt * mixing[:, :, level - 1]
        factor[:, :, level] = link / pivot
        pivot[:, :] = 1 + link * (1 - factor[:, :, level]) + dt * mixing[:, :, level]
        heat[:, :, level] = (heat[:, :, level] + link * heat[:, :, level - 1]) / pivot
    for level in range(levels - 1, 0, -1):
        heat[:, :, level - 1] += factor[:, :, level] * heat[:, :, level]


@example(lambda d: [d.uniform(12, 12), 1.5, 2])
def over_relaxation(plate, weight, sweeps):
    rows, columns = plate.shape
    for _ in range(sweeps):
        for i in range(1, rows - 1):
            known = plate[i - 1, 1:-1] + plate[i + 1, 1:-1] + plate[i, 2:]
            plate[i, 1:-1] = (1 - weight) * plate[i, 1:-1] + weight / 4 * known
            for j in range(1, columns - 1):
                plate[i, j] += weight / 4 * plate[i, j - 1]


@example(lambda d: [d.uniform(min(d.side, 30), min(d.side, 30)), 0.8, 2])
def alternating_directions(plate, rate, steps):
    """Implicit diffusion down the columns and then along the rows, between fixed edges."""
    n, gain = len(plate), np.empty(plate.shape, dtype=plate.dtype)
    for _ in range(steps):
        for lines in (plate, plate.T):
            gain[0] = 0.0
            for i in range(1, n - 1):
                gain[i, 1 : n - 1] = rate / (1 + rate * (2 - gain[i - 1, 1 : n - 1]))
                lines[i, 1 : n - 1] = gain[i, 1 : n - 1] * (lines[i, 1 : n - 1] / rate + lines[i - 1, 1 : n - 1])
            for i in range(n - 2, 0, -1):
                lines[i, 1 : n - 1] += gain[i, 1 : n - 1] * lines[i + 1, 1 : n - 1]


def neighbours(z):
    return z[:-2, 1:-1] + z[2:, 1:-1] + z[1:-1, :-2] + z[1:-1, 2:]


def slopes(z, h):
    return (z[1:-1, 2:] - z[1:-1, :-2]) / (2 * h), (z[2:, 1:-1] - z[:-2, 1:-1]) / (2 * h)


@example(lambda d: [*d.grids(2), 0.1, 1e-3, 0.05, 2, 3])
def cavity_flow(stream, spin, h, dt, viscosity, steps, sweeps):
    """A box with a sliding lid, by its stream function and its vorticity."""
    for _ in range(steps):
        for _ in range(sweeps):
            stream[1:-1, 1:-1] = (neighbours(stream.copy()) + h**2 * spin[1:-1, 1:-1]) / 4
            stream[0, :] = stream[-1, :] = stream[:, 0] = stream[:, -1] = 0
        spin[:, 0] = -2 * stream[:, 1] / h**2
        spin[:, -1] = -2 * stream[:, -2] / h**2
        spin[0, :] = -2 * stream[1, :] / h**2
        spin[-1, :] = -2 * (stream[-2, :] + h) / h**2
        (stream_x, stream_y), (spin_x, spin_y) = slopes(stream, h), slopes(spin, h)
        spreading = viscosity * (neighbours(spin) - 4 * spin[1:-1, 1:-1]) / h**2
        spin[1:-1, 1:-1] += dt * (spreading + stream_x * spin_y - stream_y * spin_x)


@example(lambda d: [*d.grids(2), 0.1])
def dye_in_a_ring(dye, speed, courant):
    """Each row is a closed channel. It gives the share of the dye that has moved."""
    before = dye.copy()
    dye[1:-1, 1:] -= courant * speed[1:-1, 1:] * (before[1:-1, 1:] - before[1:-1, :-1])
    dye[1:-1, 0] -= courant * speed[1:-1, 0] * (before[1:-1, 0] - before[1:-1, -1])
    dye[0, :] = dye[-1, :] = 0
    return np.sum(np.abs(dye - before)) / np.sum(before)


# Other kernels


@example(lambda d: d.lines(4))
def bearing(lat1, lon1, lat2, lon2):
    apart, width = lon2 - lon1, np.cos(lat2)
    north = np.cos(lat1) * np.sin(lat2) - np.sin(lat1) * width * np.cos(apart)
    return np.arctan2(width * np.sin(apart), north)


@example(lambda d: [d.uniform(2, 2, d.side // 2, d.side // 2).astype(np.float32)])
def softmax(scores):
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


@example(lambda d: [d.grid()])
def by_geometric_mean_of_diagonal(matrix):
    logs = 0.0
    for i in range(len(matrix)):
        logs += np.log(matrix[i, i])
    return matrix / np.exp(logs / len(matrix))


@example(lambda d: [d.integers(1000), d.integers(1000), np.int64(35), np.int64(12), np.int64(250)])
def fare_in_cents(minutes, distance, by_minute, by_distance, base):
    return base + by_minute * np.clip(minutes, 5, 600) + by_distance * distance


def accelerations(position, charge):
    offsets = [position[:, axis : axis + 1] - position[:, axis : axis + 1].T for axis in range(3)]
    push = offsets[0] ** 2 + offsets[1] ** 2 + offsets[2] ** 2
    push[push > 0] = push[push > 0] ** -1.5
    return charge * np.hstack([(offset * push) @ charge for offset in offsets])


def potential(position, charge):
    apart = np.sqrt(((position[:, None] - position) ** 2).sum(2)) + np.eye(len(position))
    return np.tril(charge * charge.T / apart, -1).sum()


@example(lambda d: [d.uniform(d.side, 3), d.uniform(d.side, 3), d.uniform(d.side, 1), 1e-4, 3])
def charged_particles(position, velocity, charge, dt, steps):
    """The energy after each step of position Verlet."""
    velocity -= np.mean(velocity, axis=0)
    energy = np.ndarray(steps, dtype=np.float64)
    for step in range(steps):
        position += dt / 2 * velocity
        velocity += dt * accelerations(position, charge)
        position += dt / 2 * velocity
        energy[step] = potential(position, charge) + np.sum(velocity**2) / 2
    return energy


@example(lambda d: [-0.4 + 0.6j, 1.5, d.side, 10])
def julia(c, reach, side, steps):
    axis = np.linspace(-reach, reach, side, dtype=np.float64)
    z = axis + 1j * axis[:, None]
    last_seen = np.full(z.shape, -1, dtype=np.int64)
    for step in range(steps):
        stays = np.less_equal(abs(z), 2)
        z[stays] = z[stays] ** 2 + c
        last_seen[stays] = step
    last_seen[last_seen == steps - 1] = -1
    return last_seen, z


@example(lambda d: [*d.lines(2), 5])
def band_means(rain, height, bands):
    edges = np.linspace(0, 1.001, bands + 1) * height.max()
    means = np.zeros(bands, dtype=np.float64)
    for band in range(bands):
        means[band] = rain[np.logical_and(height >= edges[band], height < edges[band + 1])].mean()
    return means


@example(lambda d: [*d.lines(2), 5])
def band_means_by_histogram(rain, height, bands):
    totals, _ = np.histogram(height, bands, weights=rain)
    gauges, _ = np.histogram(height, bands)
    return totals / gauges


@example(lambda d: [d.grid(), d.uniform(d.side), d.uniform(d.side)])
def least_squares_gradient(design, target, weights):
    return (design @ weights - target) @ design


@example(lambda d: [*d.grids(3), 0.9])
def running_product(average, left, right, memory):
    average[:] = memory * average + (1 - memory) * left @ right


@example(lambda d: [d.grid(), d.uniform(d.side), d.uniform(d.side), 0.1])
def hebbian_step(weights, given, response, rate):
    weights += np.outer(rate * given, response)
    response += rate * given @ weights


@example(lambda d: [d.uniform(10, 10) + 9 * np.eye(10), d.uniform(10)])
def back_substitution(upper, x):
    for row in range(len(x) - 1, -1, -1):
        x[row] -= upper[row, row + 1 :] @ x[row + 1 :]
        x[row] /= upper[row, row]


@example(lambda d: [np.eye(8) * 9 + 1])
def orthonormalise(vectors):
    for new in range(len(vectors)):
        for done in range(new):
            vectors[new, :] -= np.dot(vectors[done], vectors[new]) * vectors[done]
        vectors[new] /= np.sqrt(np.dot(vectors[new], vectors[new]))


@example(lambda d: [d.integers(99, np.int32)[:100].reshape(10, 10)])
def widest_routes(width):
    for via in range(len(width)):
        width[:] = np.maximum(width, np.minimum.outer(width[:, via], width[via]))


@example(lambda d: [d.rows(6)])
def correlation(samples):
    samples -= samples.mean(axis=0)
    scale = np.std(samples, axis=0) * np.sqrt(float(len(samples)))
    scale[scale == 0] = 1.0
    samples /= scale
    out = np.eye(samples.shape[1], dtype=samples.dtype)
    for column in range(1, len(out)):
        out[column, :column] = out[:column, column] = samples[:, column] @ samples[:, :column]
    return out


@example(lambda d: [d.uniform(8) + 1])
def reciprocal_series(terms):
    """The first terms of the power series of 1/f, from those of f."""
    inverse = np.empty_like(terms)
    inverse[0] = 1.0 / terms[0]
    for power in range(1, len(terms)):
        inverse[power] = -inverse[0] * np.dot(terms[1 : power + 1], np.flip(inverse[:power]))
    return inverse


@example(lambda d: [d.uniform(2, 6, 6, 3).astype(np.float32), d.uniform(4, 2, 2, 3).astype(np.float32)])
def convolution_layer(pictures, filters):
    reach = filters.shape[1]
    side = pictures.shape[1] - reach + 1
    out = np.empty((len(pictures), len(filters), side, side), dtype=np.float32)
    for top in range(side):
        for left in range(side):
            patch = pictures[:, np.newaxis, top : top + reach, left : left + reach]
            out[:, :, top, left] = (patch * filters).sum(axis=(2, 3, 4))
    return np.maximum(out, 0)


@example(lambda d: [d.uniform(min(d.side, 40), 16), 0.9, 0.3])
def resonator(signals, radius, angle):
    feedback = 2 * radius * np.cos(angle)
    out = np.empty_like(signals)
    out[:, :2] = (1 - radius) * signals[:, :2]
    for t in range(2, signals.shape[1]):
        out[:, t] = (1 - radius) * signals[:, t] + feedback * out[:, t - 1] - radius**2 * out[:, t - 2]
    return out


# In the styles of libraries


@example(lambda d: [d.picture()])
def to_hsl(rgb):
    rgb = np.asanyarray(rgb)
    if rgb.shape[-1] != 3:
        raise ValueError(f"the last axis must have 3 channels, and the shape is {rgb.shape}")
    hsl, brightest, chroma = np.empty_like(rgb), rgb.max(-1), np.ptp(rgb, axis=-1)
    hsl[..., 2] = lightness = brightest - chroma / 2
    with np.errstate(invalid="ignore"):
        hsl[..., 1] = chroma / (1 - abs(2 * lightness - 1))
        for channel in range(3):
            leads = rgb[..., channel] == brightest
            turn = (rgb[leads, (channel + 1) % 3] - rgb[leads, (channel + 2) % 3]) / chroma[leads]
            hsl[leads, 0] = (120 * channel + 60 * turn) % 360
    hsl[np.isnan(hsl)] = 0
    return hsl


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


@example(lambda d: [d.uniform(9, d.side // 3, d.side // 3), 1.6])
def lattice_boltzmann(populations, rate):
    down, across = np.arange(9) // 3 - 1, np.arange(9) % 3 - 1
    shares = 4 / 9 / 4.0 ** (abs(down) + abs(across))
    for k, move in enumerate(zip(down, across)):
        populations[k] = np.roll(np.roll(populations[k], move[0], axis=0), move[1], axis=1)
    density = populations.sum(0)
    v, u = ((populations * moves[:, None, None]).sum(0) / density for moves in (down, across))
    at_rest = 1 - 1.5 * (u * u + v * v)
    settled = np.zeros(populations.shape)
    for k in range(9):
        along = 3 * (across[k] * u + down[k] * v)
        settled[k] = shares[k] * density * (at_rest + along + along**2 / 2)
    populations += rate * (settled - populations)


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
