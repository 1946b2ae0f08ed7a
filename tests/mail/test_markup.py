import pytest

from spamnb.mail.markup import read_html
from spamnb.tokenization.words import tokenize_texts


@pytest.mark.parametrize(
    "html",
    [
        "o<b>n</b>e<BR>t<!-- > -->w<made-up>o",
        "<table><td>one</tD><td>two",
        "<title>x</title><style>p {}</style>one <SCRIPT>a<b</script >two",
        "<a title='>' alt=\"<!--\">one</a> <!-->two<!-- never closed",
        "<!DOCTYPE html><?xml x?>&#111;ne&nbsp;t&#x77;&#00000000000111;",
        "o<div style='DISPLAY: none !important'>x<div>y</div>z</div>ne two",
        "one <span hidden>x</span><i style=opacity:0>y</i>two",
        "one <div style='max-height:0px;overflow:hidden'>x</div>two",
        "<div style='font-size:0'>x<p style='font-size:14px'>one</p>y<p style=font-size:1rem>two",
        "<div style='visibility:hidden'>x<b style='visibility:visible'>one</b></div>two",
        "one<p hidden><b>x<p>two",
        "<table><tr><td>one <b hidden>x</td><td>two",
        "<img style='display:none'>one <input type=hidden><b aria-hidden=true>two",
        "<b style='display:none;display:block'>one</b> <b style='opacity:0.9'>two</b>",
        "<b title='display:none'>one</b> <b style='font-size:0.9em'>two</b>",
        # Tree construction
        'one <td style="display:none">two',
        'one <table style="display:none">two</table>',
        "one <source hidden>two",
        "one<p hidden>x<h4>two</h4>",
        'one<table><tr><td style="display:none"><font>x<td>two</table>',
        "one <h1 hidden>x</h2>two",
        "one <title><!--</title>two",
        "one <template>x</template><noembed>y</noembed><iframe>z</iframe>two",
        "<svg><style>x</style><text>o<tspan>ne</tspan></text><text><![CDATA[two]]></text></svg>",
        "one<img alt=two><img alt=x width=1><img alt=y hidden>",
        # Style sheets
        "<style>/* { */ .a, #b, p>i {display:none}</style>one <p class=a>x<p id=b>y<p><i>z</i>two",
        "<style>p.a{display:block} .a{display:none}</style><p class=a>one</p><b class=a>x</b>two",
        "<style>p{display:none} b{display:none!important}</style><p style=display:block>one</p>"
        "<b style=display:block>x</b>two",
        "<style><!-- @media screen {.a{opacity:0}} --></style>one <b class=a>x</b>two",
        "<style>.a{display:none} @media (max-width:600px){.a{display:block} .b{display:none}}"
        "</style><p class=a>one<p class=b>two",
        "<style>@media print{p{display:none}} p:hover,p::after,p!{display:none}</style><p>one two",
        "<div style='font-size:0'>x<p class=big>one two</div><style>.big{font-size:1rem}</style>",
        "one <p style='position:absolute;left:-9999px'>x<p style='left:-9999px'>two",
        "<p style='content:\";display:none;\"'>one two",
        # Colors
        "one<font color=white>x</font>t<b style=font-size:0>y</b>wo",
        "one <font color=WHITE>x</font><b style=color:#fefefe>y</b><b style=color:#ccc>two</b>",
        "<body bgcolor=000033 text=white>one <b style='color:rgb(0, 0, 50)'>x</b>two",
        "one <b style='color:hsl(0 0% 99%)'>x</b><b style='color:rgba(0,0,0,0)'>y</b>two",
        "<style>.a{color:#fff}</style><p class=a>x<b style=background:navy>one</b> <a href=x>two",
        "<table background=a.png><td style=color:white>one</table><p style=background:#000>x<p>two",
        "<p style='background:#fff url(a.png);color:#fff'>one<p style='color:var(--a)'>two",
    ],
)
def test_read_html_returns_visible_text(html):
    assert read_html(html).text.split() == ["one", "two"]


def test_read_html_reads_textarea_as_text():
    assert read_html("<textarea><style></textarea>shown").text.split() == ["<style>", "shown"]


@pytest.mark.parametrize(
    "start_tag", ["<bdo dir=RTL>", "<span style='unicode-bidi:bidi-override;direction:rtl'>"]
)
def test_right_to_left_override_is_tokenized_as_displayed(start_tag):
    text = read_html(f"<p>free {start_tag}ezirp\n<b>hsac</b></p>now").text
    assert tokenize_texts([text]).decode_tokens() == ["free", "cash", "prize", "now"]


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("<p hidden>Your order has shipped" + "&zwnj;&nbsp;" * 200, False),
        ("<p hidden>" + "filler " * 30, True),
        ("a<font color=white>x</font>" * 9, True),
    ],
)
def test_read_html_distinguishes_filler_from_preview_line(html, expected):
    assert read_html(html).has_hidden_text is expected


def test_read_html_ignores_style_sheet_past_cost_limit():
    html = "<style>div p{display:none}</style><div>" + "<p>x" * 100
    assert "x" not in read_html(html, max_items=10_000).text
    assert "x" in read_html(html, max_items=200).text


def test_read_html_keeps_bare_angle_bracket():
    assert read_html("1 < 2 <3").text.strip() == "1 < 2 <3"


def test_read_html_replaces_overlong_numeric_entity():
    assert read_html("&#" + "9" * 10_000 + "; one").text.strip() == "\ufffd one"


def test_read_html_returns_link_hosts():
    html = """<html xmlns="http://www.w3.org/"><A HREF='https://bank.example@Evil.example:8/x'>
        <img src=//cdn.example/a.png><a href="&#104;ttp://coded.example"><a href="mailto:a@b">"""
    assert read_html(html).hosts == ["evil.example", "cdn.example", "coded.example"]
