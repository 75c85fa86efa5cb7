"""Plans packs of whole documents, from SPEC.md alone."""

from bisect import bisect_left
from typing import NamedTuple


class Piece(NamedTuple):
    document: int
    start: int
    length: int


Record = list[Piece]


def pieces_of(document: int, length: int, size: int, overlong: str) -> list[Piece]:
    """`length` includes the separator."""
    if length > size and overlong != "split":
        if overlong == "error":
            raise ValueError(f"document {document} is too long")
        length = size if overlong == "truncate" else 0
    return [Piece(document, at, min(size, length - at)) for at in range(0, length, size)]


def runs_of(lengths: list[int], size: int, overlong: str) -> list[list[Piece]]:
    section = min(max(16 * size, 2**18), 2**22)
    starts = [section * n for n in range(max(1, len(lengths) // section))]
    runs: list[list[Piece]] = []
    for start, end in zip(starts, [*starts[1:], len(lengths)], strict=True):
        own: list[list[Piece]] = []
        pieces, tokens = [], 0
        for document in range(start, end):
            for piece in pieces_of(document, lengths[document], size, overlong):
                pieces.append(piece)
                tokens += piece.length
            if tokens >= 128 * size and len(pieces) >= 512:
                own, pieces, tokens = [*own, pieces], [], 0
        runs += [*own[:-1], own[-1] + pieces] if own else [pieces]
    return [run for run in runs if run]


def records_of(run: list[Piece], size: int) -> list[Record]:
    waiting = sorted(run, key=lambda piece: (-piece.length, piece))

    def best(limit: int) -> int:
        return bisect_left(waiting, -limit, key=lambda piece: -piece.length)

    records = []
    while waiting:
        record = [waiting.pop(0)]
        room = size - record[0].length
        while waiting and (shortest := waiting[-1].length) <= room:
            gap = room - waiting[best(room)].length
            needs_two = size // 64 < gap < shortest <= room // 2
            record.append(waiting.pop(best(room // 2 if needs_two else room)))
            room -= record[-1].length
        records.append(record)
    return [sorted(record) for record in sorted(records)]


def whole_packs(lengths: list[int], size: int, overlong: str = "error") -> list[list[Record]]:
    """The records of each run."""
    return [records_of(run, size) for run in runs_of(lengths, size, overlong)]
