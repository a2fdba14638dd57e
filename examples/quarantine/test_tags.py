from tags import label


def test_repeats_are_dropped():
    assert label(["new", "new"]) == "new"


def test_label():
    assert label(["new", "sale"]) == "new, sale"
