"""Several lines of unequal cost, in the interpreter and in libraries."""

import json
import re
import zlib

import numpy as np

text = " ".join(f"w{n % 977}x{n}" for n in range(40_000))
values = np.random.default_rng(0).random(400_000)


def count(words):
    counts = {}
    for word in words:
        counts[word[:4]] = counts.get(word[:4], 0) + 1
    return counts


for _ in range(250):
    words = re.findall(r"w\d+x", text)
    counts = count(words)
    order = np.argsort(values)
    packed = zlib.compress(text.encode(), 3)
    json.loads(json.dumps(words))
