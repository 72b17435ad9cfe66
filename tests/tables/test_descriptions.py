import pytest

from remixmatch_tf.support.errors import UserError
from remixmatch_tf.tables.descriptions import descriptions_of

CLASSES = ("NG3", "grün", "7")
CLEAN = {"NG3": "a long, thin scratch", "grün": "moss"}


@pytest.mark.parametrize(
    "text",
    [
        'label,description\nNG3,"a long, thin scratch"\ngrün,moss\n7,\n',
        "label,description\nNG3,a long, thin scratch\ngrün,moss",
        "\ufeffLabel;Description\r\nng3;a long, thin scratch\r\n;\r\ngru\u0308n;moss\r\n",
        "description\tnote\tlabel\na long, thin scratch\tx\tNG3\nmoss\t\tgrün\n",
        ',"label","description"\n0,"NG3","a long, thin scratch"\n1,"grün","moss"\n',
    ],
)
def test_a_table_as_people_save_it_gives_the_clean_one_s_sentences(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    assert descriptions_of(tmp_path / "t.csv", CLASSES) == CLEAN


@pytest.mark.parametrize(
    ("text", "fact"),
    [("NG3,scratch\n", "label,description"), ("label,description\n7,a\n7,b\n", "line 3")],
)
def test_an_unclear_table_is_refused(tmp_path, text, fact):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(UserError, match=fact):
        descriptions_of(tmp_path / "t.csv", CLASSES)


def test_a_label_that_is_no_class_is_pointed_out(tmp_path, capsys):
    (tmp_path / "t.csv").write_text("label,description\nNG4,scratch\n")
    assert descriptions_of(tmp_path / "t.csv", CLASSES) == {}
    assert "NG4" in capsys.readouterr().err
