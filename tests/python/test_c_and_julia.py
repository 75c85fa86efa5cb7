"""The C library as it is installed, and the Julia package over it. `cargo test` builds it."""

import ctypes
import os
import shutil
import subprocess
import sys

import pytest
from support import ROOT, blocks, conformance, lacking, need

import recshard

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the linker's flags are Linux's")

CAPI = ROOT / "capi"
WARNINGS = ["-Wall", "-Wextra", "-pedantic", "-Werror"]


def run(*command, **options):
    if not shutil.which(command[0]):
        lacking(command[0])
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("prefix")
    built = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug" / "deps"
    run(ROOT / "scripts" / "install-c", prefix, built)
    yield prefix
    shutil.rmtree(prefix)


@pytest.fixture
def build(prefix, tmp_path):
    def build(source, compiler=("cc", "-std=c99"), static=False):
        search = os.environ | {"PKG_CONFIG_PATH": str(prefix / "lib" / "pkgconfig")}
        query = ["--cflags", "--libs", *["--static"] * static]
        flags = run("pkg-config", *query, "recshard", env=search).split()
        if static:
            flags[flags.index("-lrecshard_c")] = "-l:librecshard_c.a"
            flags.append("-Wl,--strip-debug,--gc-sections")
        else:
            flags.append(f"-Wl,-rpath,{prefix / 'lib'}")
        run(*compiler, *WARNINGS, "-pthread", source, *flags, "-o", tmp_path / "program")
        return tmp_path / "program"

    return build


def under_valgrind(*command, **options):
    checks = [
        "--error-exitcode=99",
        "--leak-check=full",
        "--errors-for-leak-kinds=definite,indirect",
    ]
    suppressions = f"--suppressions={ROOT / 'scripts' / 'valgrind.supp'}"
    return run("valgrind", "--quiet", *checks, suppressions, *command, **options)


def test_the_example_runs_clean_under_valgrind(build, out):
    printed = under_valgrind(build(CAPI / "examples" / "train.c"), out)
    assert printed == "100 records, whose labels add up to 450\n"
    assert recshard.open(out)[99]["image"].tolist() == [[0, 0, 0], [0, 0, 99]]


def test_every_function_runs_clean_under_valgrind(build, tmp_path):
    printed = under_valgrind(build(CAPI / "tests" / "interface.c"), ROOT / "testdata", cwd=tmp_path)
    assert printed == recshard.__version__ + "\n"


def test_the_static_library_reads_the_golden_and_damaged_files(build):
    program = build(CAPI / "tests" / "conformance.c", static=True)
    printed = run(program, *(f"./{name}" for name in conformance()), cwd=ROOT / "testdata")
    assert printed.splitlines() == [f"./{line}" for line in conformance().values()]


def test_the_manuals_example_compiles_as_cpp(build, tmp_path):
    (tmp_path / "main.cpp").write_text("".join(blocks("docs/c.md", "c")))
    program = build(tmp_path / "main.cpp", compiler=("c++", "-std=c++11"))
    assert run(program, cwd=tmp_path) == "9 bytes\n"


@pytest.fixture
def julia(prefix, tmp_path):
    settings = {"RECSHARD_LIBRARY": str(prefix / "lib" / "librecshard_c.so")}
    flags = ["--startup-file=no", "--optimize=0", f"--project={CAPI / 'julia'}"]
    return lambda script: run("julia", *flags, script, cwd=tmp_path, env=os.environ | settings)


def test_the_julia_package(julia):
    assert "Fail" not in julia(CAPI / "julia" / "test" / "runtests.jl")


def test_the_julia_manual_writes_what_python_reads(julia, tmp_path):
    (tmp_path / "manual.jl").write_text("".join(blocks("docs/julia.md", "julia")))
    julia(tmp_path / "manual.jl")
    assert recshard.open(tmp_path / "images")[0]["image"].tolist() == [[1, 2, 3], [4, 5, 6]]


def test_c_checks_an_arrow_stream_as_python_does(prefix, tmp_path):
    pa, polars = need("pyarrow"), need("polars")
    library, pointer_of = (
        ctypes.CDLL(prefix / "lib" / "librecshard_c.so"),
        ctypes.pythonapi["PyCapsule_GetPointer"],
    )
    library.recshard_last_error.restype, pointer_of.restype = ctypes.c_char_p, ctypes.c_void_p

    def write(table):
        writer, capsule = ctypes.c_void_p(), table.__arrow_c_stream__()
        options = (ctypes.c_char_p * 2)(b"encoding=fields", None)
        path = bytes(tmp_path / "out")
        assert library.recshard_writer_create_with(path, options, ctypes.byref(writer)) == 0
        stream = ctypes.c_void_p(pointer_of(ctypes.py_object(capsule), b"arrow_array_stream"))
        if library.recshard_writer_write_arrow(writer, stream) == 0:
            assert library.recshard_writer_finish(writer) == 0
            return list(recshard.open(path.decode()))
        message = library.recshard_last_error().decode()
        library.recshard_writer_abort(writer)
        return message

    not_text = pa.array([b"\xff"]).view(pa.string())
    beyond = pa.DictionaryArray.from_arrays([5], ["a"], safe=False)
    assert "UTF8" in write(pa.table({"x": not_text}))
    assert "out of bounds" in write(pa.table({"x": beyond}))
    assert "whole row" in write(pa.chunked_array([[{"x": 1}, None]]))
    assert "single values" in write(pa.chunked_array([[1]]))
    assert write(polars.DataFrame({"x": [1], "y": [None]})) == [{"x": 1, "y": None}]
