from btdqn.rl_core.market.spans import merge_spans


def test_spans_that_overlap_touch_or_nest_become_one_and_others_stay_apart():
    assert merge_spans([(20, 30), (0, 5), (22, 24), (5, 8), (9, 10), (28, 31)]) == [(0, 8), (9, 10), (20, 31)]
