from enum import IntEnum

MESSAGES: tuple[str, ...]

class Status(IntEnum):
    OK = 0
    NO_MEMORY = 1
    BAD_LABEL = 2
    BAD_TARGET = 3
    BAD_SAMPLE_WEIGHT = 4
    BAD_CLASS_WEIGHT = 5
    BAD_SCALE = 6
    BAD_SIZE = 7
    BAD_POINTER = 8
    BAD_OPTION = 9
    OVERLAP = 10

class Reduction(IntEnum):
    MEAN = 0
    SUM = 1
    NONE = 2

class ScaleForm(IntEnum):
    SIGMA = 0
    VAR = 1
    LOG_SIGMA = 2
    LOG_VAR = 3

def check(status: int) -> int: ...

LIKELIHOODS: dict[str, int]
