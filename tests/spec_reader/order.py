"""The order of an epoch, written from SPEC.md alone."""

from reader import mix

ALL_BITS = 2**64 - 1


def derive(key: int, number: int) -> int:
    return mix(mix(key) ^ number)


def permute(size: int, key: int, position: int) -> int:
    bits = max(6, (size - 1).bit_length())
    lows, highs = 1 << bits // 2, 1 << bits - bits // 2
    while True:
        high, low = divmod(position, lows)
        for turn in range(4):
            high ^= mix(derive(key, 2 * turn) ^ low) % highs
            low ^= mix(derive(key, 2 * turn + 1) ^ high) % lows
        position = high * lows + low
        if position < size:
            return position


def deal(items: list[range], key: int, most: int) -> list[list[range]]:
    size, parts = len(items), -(-len(items) // most)
    shuffled = [items[permute(size, key, place)] for place in range(size)]
    return [shuffled[size * part // parts : size * (part + 1) // parts] for part in range(parts)]


def windowed(shards: list[range], per_chunk: int, key: int, window: int) -> list[int]:
    order = []
    for g, group in enumerate(deal(shards, key, 128)):
        group_key = derive(key ^ ALL_BITS, g)
        chunks = [s[at : at + per_chunk] for s in group for at in range(0, len(s), per_chunk)]
        for w, part in enumerate(deal(chunks, group_key, window)):
            records = [number for chunk in part for number in chunk]
            window_key = derive(group_key ^ ALL_BITS, w)
            order += [records[permute(len(records), window_key, p)] for p in range(len(records))]
    return order
