//! Tables as R, Spark, databases and spreadsheets write them.

use recshard::fields;
use serde_json::json;

use crate::support::Folder;
use crate::tables::{rows, run};

#[track_caller]
fn is_silent(name: &str, text: &str, flags: &str) {
    let (_folder, run) = run(name, text, &format!("-q {flags}"));
    assert_eq!(run.ok().stderr, "", "{text}");
}

#[test]
fn a_first_row_that_may_be_data_is_not_dropped_in_silence() {
    for text in [
        "ham,See you at noon\nspam,Win a prize\nham,Fine\n",
        "Ann,Oslo\nBob,Lima\nCy,Pune\n",
        "a,NA\nb,1\nc,2\n",
        "a,$12\nb,15\nc,20\n",
        "007,2024-01-01\n008,2024-01-02\n",
        "only,row\n",
    ] {
        run("a.csv", text, "").1.exits(0, "--no-header");
        is_silent("a.csv", text, "--no-header --type text");
    }
    for text in ["name,age\nAnn,3\n", "name,city\nAnn,Oslo\nBob,Lima\n", ",x\n0,a\n1,b\n"] {
        is_silent("a.csv", text, "");
    }
}

#[test]
fn parts_have_a_header_in_each_or_in_none() {
    let convert = |parts: &[&str]| {
        let folder = Folder::new();
        for (index, part) in parts.iter().enumerate() {
            folder.write(&format!("part-{index}.csv"), part);
        }
        let stderr = folder.run("convert part-*.csv -o out -q").ok().stderr;
        assert!(stderr.lines().all(|line| line.contains("there are no records")), "{stderr}");
        folder.rows("out")
    };
    assert_eq!(
        convert(&["", "k,v\n", "k,v\na,b\n", "", "k,v\nc,d\n"]),
        json!([{"k": "a", "v": "b"}, {"k": "c", "v": "d"}])
    );
    assert_eq!(
        convert(&["", "a,b\n", "", "c,d\n"]),
        json!([{"c0": "a", "c1": "b"}, {"c0": "c", "c1": "d"}])
    );
    assert_eq!(
        convert(&["a,1\n", "b,\nc,3\n"]),
        json!([{"c0": "a", "c1": 1}, {"c0": "b", "c1": null}, {"c0": "c", "c1": 3}])
    );
}

#[test]
fn each_input_may_have_a_layout_of_its_own() {
    let folder = Folder::new();
    for (name, text) in [("a", "x,y\n1,2\n"), ("b", "y;x\n4;3\n"), ("c", "sep=|\nx|y\n5|6\n")] {
        folder.write(&format!("{name}.csv"), text);
    }
    folder.run("convert a.csv b.csv c.csv -o out").ok();
    assert_eq!(folder.rows("out"), json!([{"x": 1, "y": 2}, {"x": 3, "y": 4}, {"x": 5, "y": 6}]));
}

#[test]
fn nan_and_infinities_are_floats() {
    let (folder, done) = run("a.csv", "x\n1\nNaN\n-Inf\nInfinity\nnan\n", "");
    done.ok();
    let show = |record: &Vec<u8>| match fields::parse(record).unwrap().iter().next() {
        Some((_, fields::Value::Float(float))) => float.to_string(),
        other => panic!("{other:?}"),
    };
    let shown = Vec::from_iter(folder.records("out").iter().map(show));
    assert_eq!(shown, ["1", "NaN", "-inf", "inf", "NaN"]);
    assert_eq!(rows("a.csv", "who,n\nNan,1\n", "")[0]["who"], "Nan");
}

#[test]
fn thousands_are_read_only_where_they_group_digits() {
    for (cell, mark, value) in [
        ("-1,234,567.5", ",", json!(-1_234_567.5)),
        ("12,34,567", ",", json!(1_234_567)),
        ("1.234,5", ".", json!(1234.5)),
        ("1.234", ".", json!(1234)),
        ("1’234.5", "'", json!(1234.5)),
        ("1,23", ",", json!("1,23")),
        ("1234,567", ",", json!("1234,567")),
    ] {
        let found = rows("a.csv", format!("k;x\na;{cell}\n"), &format!("--thousands {mark}"));
        assert_eq!(found[0]["x"], value, "{cell}");
    }
    run("a.csv", "x\n1\n", "--thousands , --decimal comma").1.exits(2, "different marks");
    run("a.csv", "x\n1\n", "--thousands 0").1.exits(2, "--thousands must be");
}

#[test]
fn delimiters_may_have_several_characters() {
    for delimiter in ["::", "|~|", "§"] {
        let text = "n@t\n1@a: b|c\n@\n2@\"x@y\"\n".replace('@', delimiter);
        assert_eq!(
            rows("a.csv", text, &format!("--delimiter {delimiter}")),
            json!([{"n": 1, "t": "a: b|c"}, {"n": 2, "t": format!("x{delimiter}y")}])
        );
    }
    run("a.csv", "x\n", "--delimiter comma").1.exits(2, "the characters themselves");
}

#[test]
fn row_names_get_a_column() {
    let expected = json!([{"row_name": "p", "x": 1, "y": "a b"}]);
    let quoted = "\"x\" \"y\"\n\"p\" 1 \"a b\"\n";
    assert_eq!(rows("a.txt", quoted, "--from whitespace"), expected);
    let bare = "x\ty\np\t1\ta b\n";
    run("a.tsv", bare, "--header").1.exits(1, "--row-names");
    assert_eq!(rows("a.tsv", bare, "--row-names"), expected);
}

#[test]
fn backslashes_escape_on_request() {
    let spark = "n,t\n1,\"a \\\"b\\\", c\\\\\"\n2,d\\e\n";
    run("a.csv", spark, "").1.exits(1, "--escape backslash");
    run("a.tsv", "n\tt\n1\t\"a \\\"b\\\"\"\n", "").1.exits(1, "--escape backslash");
    assert_eq!(
        rows("a.csv", spark, "--escape backslash"),
        json!([{"n": 1, "t": "a \"b\", c\\"}, {"n": 2, "t": "d\\e"}])
    );
    let dump = "1\t\"a\\tb\\\\\n\\N\t\\N\n3\tc\\\nd\\\te\n4\t\\\\N\n";
    assert_eq!(
        rows("a.tsv", dump, "--escape sql"),
        json!([
            {"c0": 1, "c1": "\"a\tb\\"},
            {"c0": null, "c1": null},
            {"c0": 3, "c1": "c\nd\te"},
            {"c0": 4, "c1": "\\N"},
        ])
    );
}

#[test]
fn what_may_be_misread_names_its_flag() {
    for (name, text, flag) in [
        ("a.csv", "n,x\n1,NA\n2,NA\n3,NULL\n4,2.5\n", "--null"),
        ("a.csv", "n,x\n1,\"1,234.5\"\n", "--thousands"),
        ("a.csv", "n;x\n1;1.234.567\n", "--thousands"),
        ("a.csv", "n,x\n1,\"a\\\\b, c\"\n", "--escape backslash"),
        ("a.tsv", "n\tx\n1\t\\N\n2\tAC\\DC\n", "\\N was kept as text; see --null"),
        ("a.csv", "0\n5\n6\n", "taken for data"),
        ("a.csv", "gene,1,2\na,5,6\n", "taken for data"),
        ("a.csv", "# x,y\n1,2\n", "may be a comment"),
        ("a.csv", "x\n1\n\n2\n", "left out 1 empty line"),
        ("a.csv", "n,x\n1,=\"007\"\n", "formulas"),
        ("a.txt", "1.5 2.5\n#f00 3.5\n4.5 5.5\n", "left out 1 line with #"),
        ("a.csv", "n::x\n1::a\n", "--delimiter"),
        ("a.csv", "n x\n1 a\n", "--delimiter whitespace"),
        ("a.csv", "n,x\n1,'a'\n", "quotes were kept"),
        ("a.csv", "n,x\n1,a\nn,x\n2,b\n", "line 3 repeats the header"),
    ] {
        run(name, text, "").1.exits(0, flag);
    }
    run("a.csv", ",0\n0,a\n1,b\n", "").1.exits(1, "may be names or data");
    run("a.tsv", "n\tx\n1\ta\\nb\n", "").1.exits(1, "--escape sql");
    is_silent("a.tsv", "n\tx\n1\ta\\nb\n", "--escape double");
}

#[test]
fn a_long_row_may_be_anywhere() {
    let long = "a, \"b\"\n".repeat(160_000);
    for (header, place) in [("", 0), ("", 1), ("c0;c1\n", 0)] {
        let cell = |n: usize| if n == place { long.as_str() } else { "x" };
        let line = |n| format!("\"{}\";{}\n", cell(n).replace('"', "\"\""), n + 5);
        let found = rows("a.csv", format!("{header}{}{}", line(0), line(1)), "");
        assert!(found == json!([{"c0": cell(0), "c1": 5}, {"c0": cell(1), "c1": 6}]));
    }
}
