"""Has PostgreSQL, MySQL and R export the same awkward values into this folder.

Run it with `initdb`, `pg_ctl`, `psql`, `mysqld`, `mysql` and `Rscript` on the PATH, and not as
root. The servers listen only on sockets in a temporary folder. The files here were written by
PostgreSQL 18.6, MySQL 9.6.0 and R 4.6.1.
"""

import json
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
NOTES = [
    *("plain", "", None, '"wholly quoted"', 'say "hi" twice', "a,b;c", "tab\there", "two\nlines"),
    *(
        "dos\r\nlines",
        "ends\r",
        "\\\\server\\share",
        "C:\\new",
        "\\N",
        "NULL",
        "NA",
        " pad ",
        "Zoë",
    ),
]
TABLES = {
    "mixed": [{"id": n, "note": note} for n, note in enumerate(NOTES, 11)],
    "blank": [{"a": a, "b": b} for a, b in [("x", "y"), ("", ""), (None, None), (" ", " ")]],
    "single": [{"note": note} for note in ["", "first", None, " ", "", ""]],
    "quoted": [{"id": 11, "note": '"See you at noon"'}, {"id": 12, "note": "plain"}],
    "path": [{"id": 11, "note": "C:\\dir\\"}, {"id": 12, "note": 'a\\"b'}],
}


def run(*command: str | Path, text: str = "") -> bytes:
    return subprocess.run(command, input=text.encode(), check=True, stdout=subprocess.PIPE).stdout


def create_tables(spell_text: str) -> str:
    """SQL that fills the tables. `spell_text` makes text of hexadecimal digits."""

    def spell(value: str | int | None) -> str:
        if isinstance(value, str):
            return spell_text.format(value.encode().hex())
        return "NULL" if value is None else str(value)

    statements = []
    for name, rows in TABLES.items():
        columns = ", ".join(f"{key} {'int' if key == 'id' else 'text'}" for key in rows[0])
        values = ", ".join(f"({', '.join(map(spell, row.values()))})" for row in rows)
        statements.append(
            f"create table t_{name} ({columns}); insert into t_{name} values {values};"
        )
    return "\n".join(statements)


def postgres(work: Path) -> None:
    run("initdb", "-D", work / "pg", "-E", "UTF8", "--no-locale", "--no-sync")
    run("pg_ctl", "-D", work / "pg", "-l", work / "log", "-o", f"-h '' -k {work}", "start")
    try:
        psql = ("psql", "-q", "-v", "ON_ERROR_STOP=1", "-h", work, "postgres")
        run(*psql, text=create_tables("convert_from('\\x{}', 'UTF8')"))
        for name in TABLES:
            for extension, form in {"tsv": "", "csv": "csv header"}.items():
                export = run(*psql, text=f"copy t_{name} to stdout {form}")
                (HERE / f"postgres-{name}.{extension}").write_bytes(export)
    finally:
        run("pg_ctl", "-D", work / "pg", "stop")


def mysql(work: Path) -> None:
    server = ("mysqld", "--no-defaults", f"--datadir={work}/my")
    run(*server, "--initialize-insecure")
    flags = ("--skip-networking", "--mysqlx=OFF", f"--secure-file-priv={work}")
    with subprocess.Popen([*server, *flags, f"--socket={work}/socket"]) as process:
        try:
            while not (work / "socket").exists() and process.poll() is None:
                time.sleep(0.2)
            client = ("mysql", "--no-defaults", "-uroot", f"--socket={work}/socket")
            run(*client, text="create database d; use d;" + create_tables("_utf8mb4 x'{}'"))
            forms = {
                "tsv": "",
                "csv": "fields terminated by ',' optionally enclosed by '\"'",
                "crlf.csv": "fields terminated by ',' enclosed by '\"' "
                "lines terminated by '\\r\\n'",
            }
            for name in TABLES:
                for extension, form in forms.items():
                    file = work / f"mysql-{name}.{extension}"
                    run(*client, "d", text=f"select * from t_{name} into outfile '{file}' {form}")
                    shutil.copyfile(file, HERE / file.name)
        finally:
            process.terminate()


def r() -> None:
    for name, rows in TABLES.items():
        cells = {
            key: ["NA" if row[key] is None else json.dumps(row[key]) for row in rows]
            for key in rows[0]
        }
        frame = ", ".join(f"{key} = c({', '.join(column)})" for key, column in cells.items())
        script = f"""t <- data.frame({frame})
            write.table(t, "{HERE}/r-{name}.txt", fileEncoding = "UTF-8")
            write.csv(t, "{HERE}/r-{name}.csv", fileEncoding = "UTF-8", row.names = FALSE)
        """
        run("Rscript", "-", text=script)


if __name__ == "__main__":
    (HERE / "expected.json").write_text(json.dumps(TABLES) + "\n")
    with tempfile.TemporaryDirectory() as folder:
        postgres(Path(folder))
        mysql(Path(folder))
    r()
