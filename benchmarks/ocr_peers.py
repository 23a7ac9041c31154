"""Other decoders of CTC output. Each is a function from a line's 97 columns to a string, or None if it finds none."""

import logging
from itertools import groupby
from string import ascii_uppercase, digits

import numpy as np
from ocr_lines import ALPHABET

ALPHANUMERIC = digits + ascii_uppercase
VIN_VALUES = {c: at % 10 for at, c in enumerate("0123456789.ABCDEFGH..JKLMN.P.R..STUVWXYZ") if c != "."}
VIN_WEIGHTS = 8, 7, 6, 5, 4, 3, 2, 10, None, 9, 8, 7, 6, 5, 4, 3, 2


def greedy(probs):
    """The likeliest label of each frame, with what a field forgives: spaces, `$`, lower case and a decimal comma."""
    read = [ALPHABET[column].upper().replace(",", ".").strip(" $") for column in probs.argmax(1)]
    return "".join(label for label, _ in groupby(read))


def adder(characters):
    """A function from a line to the log-probabilities of the blank and each character, with the same forgiveness."""
    matrix = np.float32([[label.upper().strip() == c for c in ["", *characters]] for label in ALPHABET])
    return lambda probs: np.log(probs @ matrix + np.float32(1e-37))


def log_likelihood(string, probs, characters):
    """CTC's forward algorithm, as the referee."""
    path = np.zeros(2 * len(string) + 1, int)
    path[1::2] = [characters.index(c) + 1 for c in string]
    skips = np.where(path[2:] != path[:-2], 0, -np.inf)
    alpha = np.r_[0, np.full(len(path) - 1, -np.inf)]
    for row in adder(characters)(probs.astype(float)):
        alpha = np.logaddexp.reduce([alpha, np.r_[-np.inf, alpha[:-1]], np.r_[-np.inf, -np.inf, alpha[:-2] + skips]])
        alpha += row[path]
    return np.logaddexp(*alpha[-2:])


def beam_and_filter(text, characters):
    """pyctcdecode's beam of 100 with its default pruning, then the first string that the field allows."""
    logging.getLogger("pyctcdecode").setLevel(logging.ERROR)  # It warns that there is no language model.
    from pyctcdecode import build_ctcdecoder

    decoder, add = build_ctcdecoder(["", *characters]), adder(characters)
    return lambda probs: next((s for s, *_ in decoder.decode_beams(add(probs), beam_width=100) if text.allows(s)), None)


def barcode_sums():
    """For each place, what each character adds to a sum that must be a multiple of the modulus; and the modulus."""
    return [{c: int(c) * (1 + at % 2 * 2) for c in digits} for at in range(13)], 10


def vin_sums():
    check = {c: -value for value, c in enumerate(digits + "X")}
    return [{c: v * weight for c, v in VIN_VALUES.items()} if weight else check for weight in VIN_WEIGHTS], 11


def kaldi(places, modulus):
    """Kaldi's `FasterDecoder` at beam 16, on the ready graph of CTC's alignments of the valid strings."""
    import kaldi_decoder
    import kaldifst

    characters = sorted(set().union(*places))
    # A state is how many characters were read, their sum, and the last frame's column.
    states, numbers, arcs = [(0, 0, 0)], {(0, 0, 0): 0}, []
    for at, total, last in states:
        moves = [((at, total, column), 0) for column in {0, last}]
        for c, term in places[at].items() if at < len(places) else ():
            column, after = characters.index(c) + 1, (total + term) % modulus
            if column != last and (at + 1 < len(places) or after == 0):
                moves.append(((at + 1, after, column), column))
        for state, emitted in moves:
            if state not in numbers:
                numbers[state] = len(states)
                states.append(state)
            arcs.append(f"{numbers[at, total, last]} {numbers[state]} {state[2] + 1} {emitted} 0")
    graph = kaldifst.compile("\n".join(arcs + [f"{n} 0" for state, n in numbers.items() if state[0] == len(places)]))
    decoder, add = kaldi_decoder.FasterDecoder(graph, kaldi_decoder.FasterDecoderOptions(beam=16)), adder(characters)

    def decode(probs, graph=graph):  # The decoder does not keep its graph alive.
        decoder.decode(kaldi_decoder.DecodableCtc(add(probs)))
        if not decoder.reached_final():
            return None
        return "".join(characters[c - 1] for c in kaldifst.get_linear_symbol_sequence(decoder.get_best_path()[1])[2])

    return decode
