import pytest

from agent_capture.guard.values import frames_only, sql_without_literals, url_origin


@pytest.mark.parametrize(
    ("url", "origin"),
    [
        ("https://api.example/kim?q=1#top", "https://api.example"),
        ("http://kim:secret@[::1]:8080/", "http://[::1]:8080"),
        ("http://kim:sec/ret@api.example/", None),
        ("http://kim lee/", None),
        ("file:///home/kim", None),
        ("/patients/kim", None),
        ("data:text/plain,kim", None),
    ],
)
def test_a_url_keeps_scheme_host_and_port(url, origin):
    assert url_origin(url) == origin


@pytest.mark.parametrize(
    ("system", "statement", "masked"),
    [
        ("postgresql", "SELECT a1 FROM t WHERE b = 'it''s' AND c > -1.5e+3", "SELECT a1 FROM t WHERE b = ? AND c > -?"),
        ("postgresql", 'SELECT "Name" FROM t WHERE a = $1 OR b = %(b_1)s OR c = :2', ...),
        ("postgresql", "SELECT 1 /* for kim */ -- it's kim's\nFROM t", "SELECT ?    \nFROM t"),
        ("mssql", "UPDATE t SET a = N'kim', b = 0x6B696D WHERE c = @p1", "UPDATE t SET a = N?, b = ? WHERE c = @p1"),
        ("mysql", 'SELECT `a 1` FROM t WHERE b = "kim" # kim', "SELECT `a 1` FROM t WHERE b = ?  "),
        ("sqlite", 'SELECT "t"."a" FROM "t" WHERE "t"."a" = "kim"', 'SELECT "t"."a" FROM "t" WHERE "t"."a" = ?'),
        ("mysql", r"SELECT 'a\' kim '", None),
        ("postgresql", "SELECT $x$kim$x$", None),
        ("postgresql", "SELECT 'kim", None),
        ("postgresql", "SELECT /* a /* b */ kim */ 1", None),
        ("oracle", "SELECT q'[a' kim ']' FROM dual", None),
        ("postgresql", "SELECT " + "a, " * 2000, None),
        ("postgresql", "where is kim", None),
        ("redis", "SET name kim", None),
        (None, "select the best flights from kim", None),
    ],
)
def test_sql_has_question_marks_for_literals_or_goes(system, statement, masked):
    assert sql_without_literals(statement, system) == (statement if masked is ... else masked)


@pytest.mark.parametrize(
    "frame",
    [
        "    at Object.lookup [as execute] (file:///app/common.mjs:26:40)",
        "    at async Promise.all (index 0)",
        "    at file:///app/node_modules/@ai-sdk/dist/index.mjs:3093:14",
        "\tat com.acme.Bot$Builder.build(Bot.kt:96)",
        "\tat java.base/java.lang.Thread.run(Unknown Source) ~[na:na]",
        "   at Acme.Bot.Ask(String question, Int32 tries) in /src/Bot.cs:line 12",
        "main.(*Bot).Ask(0xc000010000, {0x4b2f1a, 0x5})\n\t/src/bot.go:9 +0x1d",
        "\t/src/bot.go:12 +0x1d",
        "\tfrom /app/bot.rb:12:in 'Bot#ask'",
    ],
)
def test_only_lines_that_are_wholly_a_frame_stay(frame):
    prose = ["Error: kim", "    at kim's house (on Monday)", "  at 10:30:00", "at home (10:30)", "kim.delete()"]
    for line in frame.splitlines():
        prose += [f"kim said {line}", f"{line} said kim"]
    assert frames_only("\n".join([*prose, frame, "\t... 3 more", "Caused by: kim"])) == frame


def test_a_python_stack_keeps_its_heading_and_type_but_no_source_line_and_no_frame_of_its_message():
    message = 'the code failed:\n  File "/tmp/kim.py", line 1, in find_kim'
    heading = 'Traceback (most recent call last):\n  File "/app/bot.py", line 7, in ask\n'
    stack = frames_only(f'{heading}    ask("kim")\nValueError: {message}\n', message, "ValueError")
    assert stack == f"{heading}ValueError" == frames_only(stack, None, "ValueError")
