"""Tables as PostgreSQL, MySQL and R export them, and folders of several tables."""

import json
from pathlib import Path

import pytest

import recshard

EXPORTS = Path(__file__).parents[2] / "testdata" / "exports"
TABLES = json.loads((EXPORTS / "expected.json").read_text())
SQL = {"escape": "sql", "no_header": True}
FLAGS = {
    "postgres-{}.tsv": SQL,
    "postgres-{}.csv": {"null": "", "escape": "double"},
    "mysql-{}.tsv": SQL,
    "mysql-{}.csv": SQL,
    "mysql-{}.crlf.csv": SQL,
    "r-{}.csv": {"escape": "double"},
    "r-{}.txt": {"format": "whitespace", "escape": "r"},
}
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def rows(source, out, **flags):
    return list(recshard.convert_files(source, out, overwrite=True, **flags))


def convert(out, text, name="in.tsv", **flags):
    out.with_name(name).write_bytes(text.encode())
    return rows(out.with_name(name), out, **flags)


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("name", FLAGS)
def test_an_export_gives_the_values_that_were_exported(out, name, table):
    file, flags, expected = EXPORTS / name.format(table), FLAGS[name], TABLES[table]
    if file.name == "r-path.txt":
        with pytest.raises(recshard.RecordError, match="R's write.table"):
            rows(file, out, **flags, header=True)
        return
    found = rows(file, out, **flags, **({"columns": list(expected[0])} if flags is SQL else {}))
    assert [{key: row[key] for key in expected[0]} for row in found] == expected


@pytest.mark.parametrize("name", ["postgres-mixed.csv", "r-mixed.csv"])
def test_quotes_tell_missing_values_from_text_with_no_flag(out, name):
    assert rows(EXPORTS / name, out) == TABLES["mixed"]
    assert rows(EXPORTS / "r-mixed.csv", out, null="NA") == TABLES["mixed"]


@pytest.mark.parametrize(
    "name",
    [
        "postgres-mixed.tsv",
        "postgres-quoted.tsv",
        "postgres-path.tsv",
        "mysql-mixed.tsv",
        "mysql-blank.csv",
    ],
)
def test_a_dump_without_its_flags_is_refused_by_name(out, name):
    with pytest.raises(recshard.RecordError, match="MySQL"):
        rows(EXPORTS / name, out)


def test_the_nulls_of_a_writer_that_quotes_all_text_are_named_in_quotes(out):
    found = convert(out, '"n","t"\n1,"NA"\n"NA","x"\n', "in.csv", null="NA")
    assert found == [{"n": 1, "t": None}, {"n": None, "t": "x"}]
    assert convert(out, '"n","t"\n1,NA\n2,FR\n', "in.csv")[0]["t"] == "NA"
    assert convert(out, "n,t\n1,\n2,x\n", "in.csv")[0]["t"] == ""


def test_the_backslashes_of_r_are_told_from_those_of_spark(out):
    def read(text):
        return convert(out, text, "in.csv", escape="backslash")[0]["t"]

    assert read('"n","t"\n1,"\\\\host\\dir \\"x\\""\n') == '\\\\host\\dir "x"'
    assert read('n,t\n1,"\\\\host, \\"x\\""\n') == '\\host, "x"'


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ('n\tt\n1\t"noon"\n2\tsaid "maybe" twice\n', '"noon"'),
        ('n\tt\n1\t"noon"\n2\t"said ""maybe"""\n', "noon"),
        ('"n"\t"t"\n1\t"noon"\n', "noon"),
        ('n\tt\r\n1\t"at noon, then"\r\n2\tplain\r\n', "at noon, then"),
        ("n\tt\n1\tC:\\new\n2\tC:\\dir\n", "C:\\new"),
    ],
)
def test_the_other_cells_of_a_tsv_show_how_it_is_written(out, text, first):
    assert convert(out, text)[0]["t"] == first


def test_cells_that_mysql_has_enclosed_are_not_kept_in_their_quotes(out):
    with pytest.raises(recshard.RecordError, match="--quoting on"):
        convert(out, '5\t"a"\n6\t\\N\n', **SQL)
    assert convert(out, '5\t"a"\n6\t\\N\n', **SQL, quoting=True)[0]["c1"] == "a"


@pytest.mark.parametrize(("end", "cell"), [("\n", "a\rb\\\nc\r"), ("\r\n", "a\nb\\\r\nc")])
def test_line_ends_within_cells_are_text_for_any_number_of_threads(out, end, cell):
    text = "".join(f"{n}\t{cell if n % 3 else ''}{end}" for n in range(50_000))
    expected = [{"c0": n, "c1": cell.replace("\\", "") if n % 3 else ""} for n in range(50_000)]
    assert convert(out, text, **SQL, threads=1) == expected
    assert convert(out, text, **SQL, threads=3) == expected


def test_empty_lines_at_the_end_of_one_column_are_counted(out):
    with pytest.warns(UserWarning, match="left out 2 empty lines.*--null="):
        assert convert(out, "n\n1\n\n\n", "in.csv") == [{"n": 1}]


def folder(out, **tables):
    (root := out.with_name("in")).mkdir()
    for name, header in tables.items():
        (root / f"{name}.csv").write_text(f"{header}\n{','.join('7' for _ in header.split(','))}\n")
    return root


@pytest.mark.parametrize(
    "tables",
    [
        {"ratings": "user,movie,rating,time", "movies": "movie,title,genres"},
        {"ratings": "user,movie,rating,time", "tags": "user,movie,tag,time"},
        {"people": "id,age,sex,fare,label", "guesses": "id,label"},
        {"train": "id,text,label", "test": "id,text", "sample_submission": "id,label"},
    ],
)
def test_different_tables_in_a_folder_are_not_joined(out, tables):
    root = folder(out, **tables)
    for source in (root, root / "*.csv"):
        with pytest.raises(recshard.ArgumentError, match="different tables.*--include"):
            rows(source, out)
    assert len(rows(root, out, include=f"{next(iter(tables))}.csv")) == 1
    assert len(rows(root, out, unmarked=True)) == len(tables)


def test_a_part_has_null_for_a_column_that_only_others_have(out):
    test, train = rows(folder(out, train="x,a,b,c", test="id,x"), out)
    assert test == {"id": 7, "x": 7, "a": None, "b": None, "c": None, "split": "test"}
    assert train == {"id": None, "x": 7, "a": 7, "b": 7, "c": 7, "split": "train"}
