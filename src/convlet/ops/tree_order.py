"""The order in which to join the tokens of texts into binary trees.

A token's depth is that of the brackets round it and the token before. Deeper gaps close first. The children of one
bracket, and so all the tokens of a plain text, are joined in a balanced way: in pairs, then pairs of pairs.
"""

from itertools import pairwise

import numpy as np

from convlet.kernels.jit import kernel

_MAX_NODES_PER_ROUND = 4096  # This bounds the memory that a long text takes.


@kernel
def _shift_and_reduce(
    depths: np.ndarray,
    offsets: np.ndarray,
    stack: np.ndarray,
    children: np.ndarray,
    heights: np.ndarray,
    roots: np.ndarray,
) -> int:
    """Write each node's children and height, and each text's root. Return the number of nodes, with the tokens.

    Inner nodes are numbered after the tokens. A row of the stack holds a node, the depth of the gap before it, and the
    number of that gap within its bracket.
    """
    nodes = len(depths)
    for text in range(len(roots)):
        top, end = 0, offsets[text + 1]
        stack[0, 0], stack[0, 1] = offsets[text] if offsets[text] < end else -1, -2
        for token in range(offsets[text] + 1, end + 1):
            depth = depths[token] if token < end else -1
            gap = carry = 0
            while True:
                if stack[top, 1] <= depth:
                    if not gap:
                        carry = gap = stack[top, 2] + 1 if stack[top, 1] == depth else 1
                    if carry % 2:  # As a binary counter carries: the fourth gap closes two pairs.
                        break
                    carry //= 2
                left, right = stack[top - 1, 0], stack[top, 0]
                children[nodes, 0], children[nodes, 1] = left, right
                heights[nodes] = 1 + max(heights[left], heights[right])
                top -= 1
                stack[top, 0] = nodes
                nodes += 1
            top += 1
            stack[top, 0], stack[top, 1], stack[top, 2] = token, depth, gap
        roots[text] = stack[0, 0]
    return nodes


def composition_rounds(
    depths: np.ndarray, offsets: np.ndarray
) -> tuple[list[tuple[np.ndarray, np.ndarray]], np.ndarray]:
    """Return the rounds in which to compute the nodes, and each text's root, which is -1 for an empty text.

    A round has parents of shape (nodes,) and their children, of shape (nodes, 2), which earlier rounds computed.
    """
    tokens = len(depths)
    children, heights = np.empty((2 * tokens, 2), np.int64), np.zeros(2 * tokens, np.int64)
    stack, roots = np.empty((tokens + 1, 3), np.int64), np.empty(len(offsets) - 1, np.int64)
    nodes = _shift_and_reduce(depths, offsets, stack, children, heights, roots)
    order = heights[tokens:nodes].argsort(kind="stable") + tokens
    cuts = {*np.bincount(heights[order]).cumsum().tolist(), *range(0, len(order), _MAX_NODES_PER_ROUND)}
    return [(order[start:end], children[order[start:end]]) for start, end in pairwise(sorted(cuts))], roots
