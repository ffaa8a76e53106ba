"""Reading logs: an untidy file gives its clean twin's trace, and a doubtful one is refused."""

import gzip
import json
import os
import re
import subprocess
import sys
from datetime import datetime, timedelta

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from qmodel.errors import QModelError
from qmodel.trace import table
from qmodel.trace.names import variable_name
from qmodel.trace.read import LogOptions, read_log

NAN = np.nan
SIZE = 40
COLUMNS = {
    "time": [row / 4 for row in range(SIZE)],
    "episode": [row // 25 for row in range(SIZE)],
    "action": [["", "open tür", "", "push & open tür", ""][row % 5] for row in range(SIZE)],
    "level": [row * 37 % 11 * 250.5 - 3 for row in range(SIZE)],
    "tap.on": [row // 3 % 2 for row in range(SIZE)],
    "größe": [["klein", "groß", "€ none"][row % 3] for row in range(SIZE)],
}
ROWS = [list(COLUMNS), *([str(c[row]) for c in COLUMNS.values()] for row in range(SIZE))]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")

    def read(data, name="log.csv", keep=(), categorical=(), **options):
        (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return read_log(folder / name, LogOptions(**options), keep=keep, categorical=categorical)

    return read


def joined(rows, separator=",", end="\n"):
    return "".join(separator.join(row) + end for row in rows)


def columns(**named):
    return joined([list(named), *zip(*(map(str, c) for c in named.values()), strict=True)])


def respelled(name, spell, rows=ROWS):
    at = rows[0].index(name)
    return [rows[0], *([*row[:at], spell(row[at]), *row[at + 1 :]] for row in rows[1:])]


def timed(spell, name="time"):
    return joined([[name, *ROWS[0][1:]], *respelled("time", lambda t: spell(float(t)))[1:]])


def moment(seconds, pattern):
    return (datetime(2024, 3, 31, 23, 59, 55) + timedelta(seconds=seconds)).strftime(pattern)


def aligned(rows):
    return joined([[(cell or "NA").rjust(20) for cell in row] for row in rows], " ")


def commas(rows):
    return [rows[0], *([cell.replace(".", ",") for cell in row] for row in rows[1:])]


def json_lines(spell=dict):
    rows = [dict(zip(COLUMNS, row, strict=True)) for row in zip(*COLUMNS.values(), strict=True)]
    return "".join(json.dumps(spell(row)) + "\n" for row in rows)


def assert_clean(trace):
    assert_array_equal(trace.time, COLUMNS["time"])
    assert list(np.flatnonzero(trace.first)) == [0, 25]
    assert set(trace.variables) == {"level", "tap.on", "größe"}
    assert_array_equal(trace.variables["level"], COLUMNS["level"])
    assert_array_equal(trace.variables["tap.on"], COLUMNS["tap.on"])
    assert trace.categories == {"größe": ("groß", "klein", "€ none")}
    assert_array_equal(trace.variables["größe"], np.resize([1, 0, 2], SIZE))
    assert {action: list(rows) for action, rows in trace.actions.items()} == {
        "open tür": [row for row in range(SIZE) if row % 5 in (1, 3)],
        "push": list(range(3, SIZE, 5)),
    }
    assert (trace.time_unit, trace.controls) == ("s", frozenset())


CLEAN = joined(ROWS)
NUMBERED = [[str(number), *row] for number, row in enumerate(ROWS[1:], 1)]
TWINS = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "decimal commas": joined(commas(ROWS), ";"),
    "quoted decimal commas": joined([[f'"{cell}"' for cell in row] for row in commas(ROWS)]),
    "thousands": joined(respelled("level", lambda x: f'"{float(x):,}"')),
    "German thousands": joined(
        respelled("level", lambda x: re.sub(r"(\d)(\d{3},)", r"\1.\2", x), commas(ROWS)), ";"
    ),
    "tabs": joined(ROWS, "\t"),
    "bars": joined(ROWS, "|"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows": joined(ROWS, ";", "\r\n").encode("cp1252"),
    "UTF-16": joined(ROWS, "\t", "\r\n").encode("utf-16"),
    **{name: CLEAN.encode(name) for name in ("utf-16-le", "utf-32", "utf-32-le", "utf-32-be")},
    "old Mac": joined(ROWS, end="\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 9),
    "no last line end": CLEAN[:-1],
    "title": "Plant log, line 3\n\n" + CLEAN,
    "padded title": "Plant log,,,,,\nRate,100,,,,\n,,,,,\n" + CLEAN,
    "title with a quote": 'The 5" pipe\n' + CLEAN,
    "sep line": "sep=;\n" + joined(ROWS, ";"),
    "comments": "# logger 2\n" + joined([*ROWS[:9], ["# paused"], *ROWS[9:]]),
    "blank rows": joined([*ROWS[:5], [], [], ["  "], [""] * 6, *ROWS[5:], [""] * 6, []]),
    "a total": CLEAN + "Total,,,123,20,\n",
    "a total in every column": CLEAN + "Sum,1,0,123,20,0",
    "a footer": CLEAN + "\n-----\n40 rows exported\nBy Ann; 3 May, 2024\n-----\nEnd of export",
    "summaries below text": joined([[row[5], *row[:5]] for row in ROWS])
    + "Mean,4.9,,,1200,0.5\nMax,9.75,,,2502,1\nPrinted in hall 2,,,,,\n",
    "repeated header": joined([*ROWS[:20], ROWS[0], *ROWS[20:]]),
    "spaces after commas": joined(ROWS, ", "),
    "spaces before quotes": joined([[f'"{cell}"' for cell in row] for row in ROWS], ", "),
    "trailing separators": joined(ROWS, end=",\n"),
    "trailing separators in the data": joined(ROWS[:1]) + joined(ROWS[1:], end=",\n"),
    "letter case": CLEAN.replace("time,episode,action", "TIME,Episode,ACTION"),
    "units": CLEAN.replace("time,", "Time (s),").replace("level", "level [m³/h]"),
    "units row": joined([ROWS[0], ["s", "", "", "mm", "-", ""], *ROWS[1:]]),
    "a logger's units": joined([ROWS[0], ["TS", "RN", "", "mm", "%", "Smp"], *ROWS[1:]]),
    "units in cells": joined(respelled("level", lambda x: x + " mm")),
    "groups above": joined([["run", "", "", "tank", "", ""], *ROWS]),
    "true and false": joined(respelled("tap.on", lambda x: ["FALSE", "True"][int(x)])),
    "on and off": joined(respelled("tap.on", lambda x: ["off", " ON"][int(x)])),
    "R": joined([ROWS[0], *NUMBERED]),
    "R's write.table": joined(
        [[f'"{cell}"' if cell else "NA" for cell in row] for row in [ROWS[0], *NUMBERED]], " "
    ),
    "R with named rows": joined([ROWS[0], *(["r" + row[0], *row[1:]] for row in NUMBERED)], "\t"),
    "pandas' index": joined([["", *ROWS[0]], *NUMBERED]),
    "row numbers": joined([["Wiersz", *ROWS[0]], *NUMBERED]),
    "ids": joined([["tag", *ROWS[0]], *([f"a{row[0]}f", *row[1:]] for row in NUMBERED)]),
    "newest first": joined([ROWS[0], *ROWS[:0:-1]]),
    "cut short": CLEAN + "10.0,1,,4",
    "cut in a number": joined([[*row[:3], *row[4:], row[3]] for row in ROWS])
    + "10.0,1,,1,klein,24",
    "cut in a word": CLEAN + "10.0,1,,4,1,kle",
    "cut in a character": CLEAN.encode() + "10.0,1,open tü".encode()[:-1],
    "a power cut": CLEAN + "\0" * 4000,
    **{
        f"a power cut {place} in {name}": text.replace("?", "\0" * 1001).encode(name)
        for name in ("utf-8", "cp1252", "utf-16", "utf-32-le", "utf-32-be")
        for place, text in {
            "between rows": CLEAN.replace("\n5.0,", "\n?5.0,"),
            "in a row": CLEAN.replace("\n5.0,", "\n4?5.0,"),
            "at the end": CLEAN + "?",
        }.items()
    },
    "a power cut over rows": CLEAN.replace("\n5.0,", "\n4.8,0,," + "\0" * 512 + "7,1,klein\n5.0,"),
    "a power cut up to a time": CLEAN.replace("\n5.0,", "\n" + "\0" * 512 + "9,0,,7,1,groß\n5.0,"),
    "a power cut in a character": CLEAN.encode().replace(
        b"\n5.0,", b"\n4.8,0,open t\xc3" + b"\0" * 512 + b"\x82\xac none\n5.0,"
    ),
    "a power cut in JSON Lines": json_lines().replace("}\n", '}\n{"ti' + "\0" * 512, 2),
    "padded strings": CLEAN.replace("klein", "klein" + "\0" * 11),
    "cut in quotes": CLEAN + '10.0,1,"open',
    "ms": timed(lambda t: f"{t * 1000:.0f}", "time_ms"),
    "epoch ms": timed(lambda t: str(1710773350123 + int(t * 1e3)), "timestamp"),
    "epoch us": timed(lambda t: str(1710773350123456 + int(t * 1e6)), "ts"),
    "epoch ns": timed(lambda t: str(1710773350123456789 + int(t * 1e9))),
    "ISO dates": timed(lambda t: moment(t, "%Y-%m-%dT%H:%M:%S.%fZ"), "when"),
    "ISO dates with a space": timed(lambda t: moment(t, "%Y-%m-%d %H:%M:%S.%f")),
    "summer time": timed(
        lambda t: moment(t + 3600 * (t > 2), f"%Y-%m-%d %H:%M:%S.%f+0{1 + (t > 2)}:00")
    ),
    "a zone's name": timed(lambda t: moment(t, "%Y-%m-%d %H:%M:%S.%f IST")),
    "summer time by name": timed(
        lambda t: moment(t + 3600 * (t > 2), "%d.%m.%Y %H:%M:%S.%f " + ["CET", "CEST"][t > 2])
    ),
    "winter time by name": timed(
        lambda t: moment(t - 3600 * (t > 2), "%Y/%m/%d %I:%M:%S.%f %p " + ["EDT", "EST"][t > 2])
    ),
    "an offset and a name": timed(lambda t: moment(t, "%Y-%m-%d %H:%M:%S.%f +0100 CET")),
    "day first": timed(lambda t: moment(t, "%d/%m/%Y %H:%M:%S.%f")),
    "month first": timed(lambda t: moment(t, "%m/%d/%y %I:%M:%S.%f %p")),
    "month names": timed(lambda t: moment(t, "%d-%b-%Y %H:%M:%S.%f")),
    "past midnight": timed(lambda t: moment(t, "%H:%M:%S.%f")),
    "date and time": timed(lambda t: moment(t, "%d.%m.%Y,%H:%M:%S.%f"), "Date,Time"),
    "dates in digits": timed(lambda t: moment(t, "%Y%m%d%H%M%S.%f")),
    "spreadsheet days": timed(lambda t: repr(45000.5 + t / 86400), "datetime"),
    "spreadsheet days as time": timed(lambda t: repr(45000.5 + t / 86400)),
    "aligned": aligned([[f'"{cell}"' if " " in cell else cell for cell in row] for row in ROWS]),
    "aligned, with spaces in cells": aligned(ROWS).replace("    time", "Time (s)"),
    "JSON Lines": json_lines(),
    "JSON Lines cut short": gzip.compress((json_lines() + '\n{"time": 10, "le').encode()),
    "nested JSON": json_lines(
        lambda row: (
            {"tap": {"on": bool(row.pop("tap.on"))}}
            | row
            | {"action": [action for action in row["action"].split(" & ") if action]}
        )
    ),
}


@pytest.mark.parametrize("kind", TWINS)
def test_an_untidy_file_gives_its_clean_twin(read, kind):
    assert_clean(read(TWINS[kind]))


@settings(max_examples=25, deadline=None, derandomize=True, database=None, phases=[Phase.generate])
@given(st.data())
def test_untidy_ways_combine(read, data):
    draw = data.draw
    order = draw(st.permutations(range(6)))
    rows = [[row[at] for at in order] for row in ROWS]
    separator = draw(st.sampled_from(",;\t"))
    if separator != "," and draw(st.booleans()):
        rows = commas(rows)
    if draw(st.booleans()):
        rows = [rows[0], *rows[:0:-1]]
    if draw(st.booleans()):
        rows = [rows[0], *([str(n), *row] for n, row in enumerate(rows[1:], 1))]
    if draw(st.booleans()):
        rows = [[f'"{cell}"' for cell in row] for row in rows]
    for at in draw(st.lists(st.integers(0, SIZE), max_size=3)):
        rows.insert(at, [""] * draw(st.sampled_from([1, 6])))
    title = draw(st.sampled_from([[], [["Log of 3 May, hall 2"]], [["Device", "X1"], []]]))
    separator += " " * draw(st.booleans())
    text = joined(title + rows, separator, draw(st.sampled_from(["\n", "\r\n"])))
    encoding = draw(st.sampled_from(["utf-8", "utf-8-sig", "cp1252", "utf-16"]))
    assert_clean(read(text.encode(encoding)))


PIECES = [
    *'\n\n\n,,,;" x1-',
    "time",
    "2.5",
    "action",
    "episode",
    "NA",
    "on",
    "1/2/2024",
    "3:04",
    "{",
]


@settings(max_examples=50, deadline=None, derandomize=True, database=None, phases=[Phase.generate])
@given(
    st.sampled_from(["", "time,x\n", "x;action\n", "date,x\n0,1\n", '{"x": 1}\n']),
    st.lists(st.sampled_from(PIECES), max_size=25),
)
def test_any_text_is_a_sound_trace_or_a_short_error(read, header, pieces):
    try:
        trace = read(header + "".join(pieces))
    except QModelError as error:
        assert str(error).count("\n") <= 1
        assert "is damaged" not in str(error)
    else:
        assert trace.first[0]
        assert (np.diff(trace.time)[~trace.first[1:]] >= 0).all()
        assert {len(values) for values in trace.variables.values()} == {len(trace)}


def test_frames_arrays_and_parquet(read, tmp_path):
    dated = pd.DataFrame(COLUMNS).astype({"größe": "category", "tap.on": "boolean"})
    dated.index = pd.Timestamp("2024-01-01", tz="CET") + pd.to_timedelta(dated.pop("time"), "s")
    frame = pl.DataFrame(COLUMNS)
    arrays = {name: np.array(values) for name, values in COLUMNS.items()}
    for source in (COLUMNS, arrays, pd.DataFrame(COLUMNS), dated, frame, frame.lazy()):
        assert_clean(read_log(source))
    stamps = pl.from_epoch((pl.col("time") * 1e9).cast(pl.Int64) + 1710773350123456789, "ns")
    for written in (frame, frame.with_columns(stamps, pl.col("tap.on").cast(pl.Boolean))):
        written.write_parquet(tmp_path / "log.parquet")
        assert_clean(read_log(tmp_path / "log.parquet"))
        assert_clean(read_log(written))
    assert_clean(read(gzip.compress((tmp_path / "log.parquet").read_bytes())))


def test_reading_imports_no_frame_library(tmp_path):
    (tmp_path / "log.csv").write_text(CLEAN)
    code = (
        "import sys; from qmodel.trace.read import read_log;"
        "print(len(read_log([sys.argv[1], {'time': [1], 'größe': ['x']}])),"
        "{'pandas', 'polars', 'pyarrow'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", code, tmp_path / "log.csv"], capture_output=True)
    assert done.stdout.strip() == b"41 set()", done.stderr


INTERRUPTED = """
import signal
from qmodel.trace.sources import LogOptions, Reading, open_table
signal.signal(signal.SIGALRM, signal.default_int_handler)
with open_table({"x": ["a"]}, LogOptions(), Reading()) as table:
    signal.setitimer(signal.ITIMER_REAL, 0.02)
    table.columns[0].data.query("select sum(range) from range(300_000_000)")
"""


def test_ctrl_c_in_a_query_is_a_keyboard_interrupt():
    done = subprocess.run([sys.executable, "-c", INTERRUPTED], capture_output=True)
    assert done.stderr.endswith(b"KeyboardInterrupt\n")


def test_a_pipe_is_read():
    out, into = os.pipe()
    os.write(into, CLEAN.encode())
    os.close(into)
    assert_clean(read_log(f"/dev/fd/{out}"))
    os.close(out)


def test_seconds_stay_as_written_and_nanoseconds_stay_whole(read):
    written = [63601502741.055, 63601502741.111, 63601502741.111, 63601509999.1]
    assert list(read(columns(timestamp=written, x=[1, 5, 2, 4])).time) == written
    nanos = {"time": [1710773350123456789 + n for n in (0, 1, 3)], "x": [1, 5, 2]}
    assert list(read(columns(**nanos)).time) == list(read_log(nanos).time) == [0, 1e-9, 3e-9]


def test_a_clock_that_steps_back_starts_an_episode(read):
    trace = read(columns(time=[*range(9), *range(4, 12), *range(6)], x=[1] * 23))
    assert list(np.flatnonzero(trace.first)) == [0, 9, 17]
    assert "steps back 2 times (first: row 11)" in trace.notes[0]
    assert read(columns(time=[0, 1, 2, 3, 4] * 50, x=[1] * 250)).first.sum() == 50


def test_times_in_no_order(read):
    order = np.random.default_rng(0).permutation(50)
    with pytest.raises(
        QModelError, match=r"(?s)'time', row \d+: the times are in no order.*--sort"
    ):
        read(columns(time=order, x=order * 2))
    assert list(read(columns(time=order, x=order * 2), sort=True).variables["x"]) == [
        *range(0, 100, 2)
    ]


def test_interleaved_episodes_are_gathered(read):
    trace = read(columns(t=np.arange(12) // 2, unit="ab" * 6, x=[5, 7] * 6), episode="unit")
    assert list(trace.variables["x"]) == [5] * 6 + [7] * 6
    assert list(np.flatnonzero(trace.first)) == [0, 6]


def test_day_or_month_first(read):
    log = columns(date=["03/04/2024", "04/04/2024"], x=[1, 2])
    with pytest.raises(QModelError, match=r"(?s)'date', row 2: '03/04/2024'.*--dates day-first"):
        read(log)
    assert read(log, dates="day-first").time[1] == 86400
    assert read(log, dates="month-first").time[1] == 31 * 86400


def test_zones_that_differ_by_name_alone_are_refused(read):
    times = ["2024-01-01 10:00 CET", "", "2024-01-01 11:00 IST"]
    with pytest.raises(QModelError, match=r"(?s)row 4: the zone changes.*\+01:00"):
        read(columns(time=times, x=[1, 5, 2]))


def test_a_footer_is_told_from_data(read):
    assert "left out the footer, from row 43" in read(CLEAN + "\nTotal,,,123\n").notes[0]
    assert len(read(columns(fan=["min", "max"] * 9, x=[4, 1, 7] * 6))) == 18
    assert len(read(columns(fan=["low"] * 17 + ["broken"], x=[4, 1, 7] * 6))) == 18
    assert len(read(columns(part="abcdefghi", x=[4, 1] * 4 + [""]))) == 9
    assert len(read(columns(x=[4.5] * 9 + ["ERR"], y=[1] * 9 + [""]), missing="ERR")) == 10
    with pytest.raises(QModelError, match="row 42: 'Total'"):
        read(CLEAN + "Total,,,123,,\n" + joined(ROWS[1:]))


def test_a_code_page_is_said_to_be_a_guess_and_can_be_named(read):
    log = columns(time=range(3), Давление=[4, 1, 7]).encode("cp1251")
    assert "if 'Äàâëåíèå' is garbled, say --encoding" in read(log).notes[0]
    named = read(log, encoding="cp1251")
    assert list(named.variables) == ["Давление"] and "garbled" not in named.notes[0]


def test_a_stray_word_is_named_by_its_row_in_the_file(read):
    log = "Title\n\ntime,x\n\n0,1.5\n1,ERR\n2,2.5\n3,-999\n"
    with pytest.raises(QModelError, match=r"(?s)'x', row 6: 'ERR'.*--missing 'ERR'.*--text"):
        read(log)
    assert_array_equal(read(log, missing="ERR,-999").variables["x"], [1.5, NAN, 2.5, NAN])
    assert read(log, text="x").categories == {"x": ("-999", "1.5", "2.5", "ERR")}


@pytest.mark.parametrize("row", [0, 149_999])
def test_the_first_and_last_rows_count_like_any_other(read, row):
    values = ["1"] * 150_000
    values[row] = "0.4"
    assert read(columns(x=values, y=values)).variables["x"][row] == 0.4
    values[row] = "é"
    with pytest.raises(QModelError, match=f"row {row + 2}: 'é'"):
        read(columns(x=values, y=["2"] * len(values)).encode("cp1252"))


def test_a_long_file_keeps_its_order_and_its_row_numbers(read):
    rows = "".join(f"{row},{row % 7}.5,a long enough label\n\n" for row in range(200_000))
    assert_array_equal(read("time,x,y\n" + rows).time, np.arange(200_000))
    with pytest.raises(QModelError, match="row 400002: 'ERR'"):
        read("time,x,y\n" + rows + "200000,ERR,b\n")


LONG = 300_000
"""Rows enough for three of DuckDB's row groups."""
SPELLINGS = {
    "plain": "bit",
    "true": "bit = 1",
    "on": "if(bit, 'on', 'off')",
    "thousands": "if(bit, '1,000.0', '0')",
    "gaps": "if(range % 1000 = 7, 'NA', bit::varchar)",
    "word": "if(bit, 'open', 'shut')",
    "hour": "strftime(stamp, '%H:%M:%S')",
    "date": "strftime(stamp, '%d.%m.%Y')",
}


@pytest.mark.parametrize("form", ["csv", "parquet", "json"])
def test_every_spelling_keeps_the_order_of_a_long_log(form, tmp_path):
    source = "range, (range * range) % 1009 % 2 as bit, make_timestamp(range * 1000000) as stamp"
    spelled = ", ".join(f'{sql} as "{name}"' for name, sql in SPELLINGS.items())
    rows = f"select {spelled} from (select {source} from range({LONG})) order by range"
    duckdb.execute(f"copy ({rows}) to '{tmp_path / 'log'}' (format {form})")
    trace, bits = read_log(tmp_path / "log"), np.arange(LONG) ** 2 % 1009 % 2
    assert_array_equal(trace.time, np.arange(LONG))
    gaps = np.where(np.arange(LONG) % 1000 == 7, NAN, bits)
    expected = [bits, bits, bits, 1000 * bits, gaps, 1 - bits]
    np.testing.assert_equal(trace.variables, dict(zip(SPELLINGS, expected, strict=False)))


def test_cells_follow_their_lines_in_whatever_order_they_come():
    cells = table.Cells(
        duckdb.connect(), "from (values (9, 'c'), (2, 'a'), (5, 'b')) t(line, cell)"
    )
    labels, codes = cells.coded()
    assert [labels[code] for code in codes] == list(cells.fetch("cell")) == ["a", "b", "c"]


def test_a_torn_row_is_named(read):
    note = read(TWINS["a power cut in a row in utf-8"]).notes[0]
    assert "NUL bytes tore, in 1 row (first: 22)" in note
    assert "NUL" not in read(TWINS["a power cut between rows in utf-8"]).notes[0]


def test_thousands_or_a_fraction(read):
    log = 'time,x\n0,"1,234"\n1,"2,500"\n'
    with pytest.raises(QModelError, match=r"(?s)'x', row 2: '1,234'.*--decimal"):
        read(log)
    assert list(read(log, decimal="point").variables["x"]) == [1234, 2500]
    assert list(read(log, decimal="comma").variables["x"]) == [1.234, 2.5]
    with pytest.raises(QModelError, match=r"'1\.234'"):
        read("time;x\n0,5;1.234\n1,5;980\n")


def test_missing_values(read):
    trace = read("time,x,mode\n0,,none\n1,NaN,NA\n2,-inf,a\n,7,a\n3,#DIV/0!,\n4,2,none\n")
    assert_array_equal(trace.variables["x"], [NAN, NAN, NAN, NAN, 2])
    assert_array_equal(trace.variables["mode"], [1, NAN, 0, NAN, 1])
    assert "left out 1 row with no time (first: 5)" in trace.notes[0]


def test_labels_that_look_like_numbers_stay_labels(read):
    trace = read(columns(gear=["1", "2", "N", "R"] * 9, cell=["1_1", "1_2"] * 18))
    assert trace.categories == {"gear": ("1", "2", "N", "R"), "cell": ("1_1", "1_2")}


def test_measurements_stay_and_bookkeeping_goes(read):
    rows = np.arange(60)
    kept = {"level": rows, "water.count": rows + 1, "T": rows / 7, "step": rows // 9}
    kept |= {"cycle_time": rows * 7 % 5, "machine_id": rows * 0, "setting": rows * 0 + 4}
    gone = {"Sample No.": rows + 1, "id": rows * 7919 % 1009, "time_us": rows * 500_000}
    log = columns(time=rows / 2, **kept, **gone)
    trace = read(log)
    assert list(trace.variables) == list(kept)
    assert all(repr(name) in trace.notes[0] for name in gone)
    assert list(read(log, keep=["id"]).variables) == [*kept, "id"]
    assert list(read(log, only="id").variables) == ["id"]
    short = read(columns(T=[20, 21, 22, 23], n=[900, 950, 990, 995], door="abcd"))
    assert (list(short.variables), short.time_unit) == (["T", "n", "door"], "steps")


def test_options_take_names_as_they_stand_and_globs(read):
    log = 'Zeitpunkt,"F (N, net)",v[0],v[1],A_Ctrl,cmd,action.gas,p (in),p (out)\n'
    log += "0,1,2,3,1,go,0,1,2\n2,4,5,6,3,,1,1,2\n"
    trace = read(log, time="zeitpunkt", actions="*_Ctrl,cmd", only="F (N, net),v[0]")
    assert list(trace.time) == [0, 2]
    assert list(trace.variables) == ["F", "v[0]", "A_Ctrl", "action.gas"]
    assert (trace.controls, list(trace.actions)) == ({"A_Ctrl", "action.gas"}, ["go"])
    assert variable_name("F (N, net)", trace.variables) == "F"
    assert list(read(log, ignore=["[A-Zc]*", "v*", "a*"]).variables) == ["p (in)", "p (out)"]
    with pytest.raises(QModelError, match=r"--only: no column matches 'speed'.*'v\[0\]'"):
        read(log, only="speed")


def test_a_model_says_what_it_needs(read):
    assert read("a,b\n1,on\n2,off\n", categorical=["b"]).categories == {"b": ("off", "on")}
    with pytest.raises(QModelError, match="lacks 'c', which the model needs"):
        read("a,b\n1,2\n", keep=["a", "c"])


def test_several_logs():
    one = {"x": [1, 2], "mode": ["b", "c"], "action": ["", "go"]}
    two = read_log({"mode": ["a", "b"], "action": ["go", None]})
    trace = read_log([one, two])
    assert list(trace.first) == [True, False, True, False]
    assert_array_equal(trace.variables["x"], [1, 2, NAN, NAN])
    assert list(trace.variables["mode"]) == [1, 2, 0, 1]
    assert list(trace.actions["go"]) == [1, 2]
    assert trace.notes[1].endswith("has no 'x'")
    with pytest.raises(QModelError, match="'mm'"):
        read_log([{"x (m)": [1, 2]}, {"x (mm)": [1, 2]}])
    with pytest.raises(QModelError, match="--text 'mode'"):
        read_log([one, {"mode": [1, 2]}])


def test_logs_of_text_alone(read):
    rows = [["action", "output"], *[["on", "door open"], ["off", "shut"]] * 15]
    for title in ("", "A title\n", "Device,X1\n\n", "Run 7, bench A\n"):
        trace = read(title + joined(rows))
        assert (len(trace), list(trace.actions)) == (30, ["off", "on"])
        assert trace.categories == {"output": ("door open", "shut")}


def test_inch_marks_open_no_quote(read):
    names = ['5" pipe', "a", "b", "c", "d", '6" pipe']
    trace = read(joined([names, *[['2"', "1", "2", "3", "4", '3"']] * 9]))
    assert list(trace.variables) == names


def test_one_column_is_not_split_at_its_spaces(read):
    trace = read(columns(state=["door open", "door shut"] * 9))
    assert trace.categories == {"state": ("door open", "door shut")}


def test_short_rows_end_in_missing_values(read):
    trace = read(
        "time\tx\taction\n" + "".join(f"{t}\t5" + "\tgo" * (t % 3 == 0) + "\n" for t in range(9))
    )
    assert list(trace.actions["go"]) == [0, 3, 6]
    assert "6 short rows (first: 3)" in trace.notes[0]


@pytest.mark.parametrize("last", ["", "go"])
def test_row_names_are_told_from_a_trailing_separator_when_actions_are_few(read, last):
    rows = "".join(f"{row + 1},{row / 2},{row % 3},\n" for row in range(500))
    trace = read(f"time,x,action\n{rows}501,250,2,{last}\n")
    assert_array_equal(trace.variables["x"], np.arange(501) % 3)
    assert list(read("time,x,action\n1,5,0,\n2,5,1,\n3,4,0,\n").variables["x"]) == [5, 5, 4]


def test_a_log_without_a_header_keeps_its_first_row(read):
    assert list(read("4,5.5\n6,7.5\n").variables["column2"]) == [5.5, 7.5]
    assert list(read("4,5.5\n6,7.5\n", header="1").variables["5.5"]) == [7.5]


def test_names_stay_text(read):
    names = ["x'); drop table log; --", "X", "x", "x", "\x1b[2J", "line", "cell"]
    trace = read(joined([names, *[["1", "2", "3", "4", "it's", "6", "7"]] * 9]), name="*[a]'?.csv")
    assert list(trace.variables) == [*names[:3], "x_2", *names[4:]]
    assert trace.notes[0].isprintable()
    for path in ("*.csv", "file:///log.csv"):
        with pytest.raises(QModelError, match="No such file"):
            read_log(path)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("", "is empty"),
        (" \n\n", "is empty"),
        ("time,x\n", "header and no rows"),
        ("Title\ntime,x,y\n,,\n", "header and no rows"),
        (np.random.default_rng(0).bytes(5000), "binary"),
        (b"PAR1 not really", "damaged"),
        (gzip.compress(CLEAN.encode())[:-30], "gzip"),
        ('[{"x": 1}]', "JSON Lines"),
        ('{"x": 1}\nhello\n{"x": 2}\n', "Row 2 is not a JSON object"),
        ('// a title\n{"x": 1, "y": 2}\n{"x": 2, "y": 2}\n', "Row 1 is not a JSON object"),
        ("x\n" + "0.5\n0.25\n(0.5)\n" * 9, "row 4: '.0.5.' stands among numbers"),
        ('{"v": 1, "V": 2}\n', "differ only in letter case"),
        (CLEAN + "10,1,,4,1,klein,9\n" + CLEAN, "Row 42 has more cells"),
        (CLEAN + '10,1,,4,1,"klein\n' + CLEAN, "Row 42 .* quote"),
        ("time\n1\n2\n", "no variable"),
        ("time,x\nnoon,1\nnight,2\n", "is not a time"),
        (joined([[f"x{n}" for n in range(2001)], ["1"] * 2001]), "2,000 columns"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_is_no_log_is_refused(read, data, message):
    with pytest.raises(QModelError, match=message):
        read(data)


def test_aligned_columns_with_an_empty_cell_are_refused(read):
    with pytest.raises(QModelError, match="Row 5 has fewer cells"):
        read(aligned([*ROWS[:4], [*ROWS[4][:3], " ", *ROWS[4][4:]], *ROWS[5:]]))


@pytest.mark.parametrize("step", [1, 0.01, 0.02, 0.04, 0.001, 1 / 60, 1 / 30])
def test_seconds_since_midnight_are_not_taken_for_days(read, step):
    time = 45_000 + np.arange(SIZE) * step
    assert_array_equal(read(columns(time=time, level=COLUMNS["level"])).time, time)


def test_limits(read, monkeypatch, tmp_path):
    wide = joined([[f"x{n}" for n in range(500)], *[["1.5"] * 500] * 3])
    assert len(read(wide).variables) == 500
    assert table.MAX_ROWS >= 10_000_000
    monkeypatch.setattr(table, "MAX_ROWS", 30)
    duckdb.sql("from range(31)").write_parquet(str(tmp_path / "log.parquet"))
    (tmp_path / "log.csv").write_text(CLEAN)
    for source in (tmp_path / "log.parquet", tmp_path / "log.csv", COLUMNS):
        with pytest.raises(QModelError, match="more than 30 rows"):
            read_log(source)
