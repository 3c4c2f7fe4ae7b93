import numpy as np


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def noisy(values, level, seed=1):
    return values + np.float32(level) * normal(*values.shape, seed=seed)


def sqnr(golden, got):
    golden = golden.astype(np.float64)
    return 10 * np.log10((golden**2).sum() / ((golden - got) ** 2).sum())


def codes(assessment):
    return [notice.code for notice in assessment.warnings]
