"""Heat spreads through a plate. One of its lines is slow."""

import numpy as np


def spread(old):
    new = old.copy()
    for i in range(1, len(old) - 1):
        for j in range(1, len(old) - 1):
            new[i, j] = (old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1]) / 4
    return new


plate = np.zeros((200, 200))
plate[0] = 100
for _ in range(250):
    plate = spread(plate)
print(f"mean temperature {plate.mean():.4f}")
