"""Settings that would exhaust the memory are refused before anything is built."""

from itertools import pairwise

from btdqn.errors import SettingsError, setting
from btdqn.settings import Settings
from btdqn.settings.groups import SEQUENCE_ENCODERS

MOST_BYTES = 3 * 2**30  # with torch and the bars beside it, this still fits a machine of 6 GB


def check_memory(settings: Settings, groups: int, channels: int, actions: int, accounts: int, rows: int = 0) -> None:
    """For `groups` of `channels` inputs, accounts of that many floats, and `rows` of inputs held at once."""
    history, members, sequence = int(settings.history or 1), settings.members, settings.encoder in SEQUENCE_ENCODERS
    widths = [channels * (1 if sequence else history), *(() if settings.encoder == "linear" else settings.hidden)]
    head = [groups * widths[-1], *(settings.head_hidden if settings.head == "joint" else ()), actions]
    gates = 8 if sequence else 1  # an LSTM has four, each reading its input and its state
    encoder = gates * sum(max(pair) * pair[1] if sequence else pair[0] * pair[1] for pair in pairwise(widths))
    weights = members * (encoder * (1 if settings.shared else groups) + sum(a * b for a, b in pairwise(head)))
    units = groups * sum(widths) * gates * (history if sequence else 1) + actions * (sum(head[1:]) + actions)
    steps = int(settings.episodes or 1) * settings.episode_bars
    round_steps = min(steps, int(settings.parallel or 0) * settings.episode_bars)
    per_step = accounts + (members * head[1] if settings.head == "joint" else actions)
    # Bytes a number: weights have a gradient, two moments and a target; units have a gradient and a next state.
    needs = {
        ("the networks", "hidden", "head_hidden", "members"): 4 * 5 * weights,
        ("one batch", "batch", "hidden", "history", "members"): 4 * 3 * int(settings.batch or 1) * members * units,
        ("the inputs, which also grow with columns, assets and bars", "history"): 4 * rows * history * channels,
        ("the replay", "replay"): 8 * min(int(settings.replay or 1), steps) * accounts,
        ("one round of episodes", "parallel", "episode_bars"): 8 * round_steps * per_step,
    }
    if (total := sum(needs.values())) > MOST_BYTES:
        part, *names = max(needs, key=needs.__getitem__)
        raise SettingsError(
            f"These settings need about {total / 2**30:,.0f} GB to train, over the limit of {MOST_BYTES >> 30} GB, "
            f"most of it for {part}. Lower {' or '.join(map(setting, names))}."
        )
