import json
from pathlib import Path

import pytest

from spamnb.tokenization.words import tokenize_texts

DISGUISED = [
    ("Clаim yоur саsh\nat this Арр", "claim your cash at this app", "lookalike letters"),
    ("FRΕΕ prοmο", "free promo", "lookalike letters"),
    ("РАYРАL Неlр", "paypal help", "lookalike letters"),
    ("Привет, как дела?\nyоur саsh", "привет как дела your cash", "lookalike letters"),
    ("ғʀᴇᴇ ǫᴜɪᴄᴋ ᴄᴀsʜ", "free quick cash", "small capitals"),
    ("𝐜𝐚𝐬𝐡", "cash", "styled letters"),
    ("pass\u200bword", "password", "invisible characters"),
    ("free \u202eezirp hsac\u202c now", "free cash prize now", "direction override"),
    ("\u202ehsac\nprize", "cash prize", "direction override"),
    ("G o   t o   c l a i m", "go to claim", "spaced letters"),
    ("a F.R.E.E p-r-i-z-e", "a free prize", "spaced letters"),
    ("c  a  s  h and ｆ ｒ ｅ ｅ", "cash and free", "spaced letters"),
    ("c★a★s★h", "cash", "spaced letters"),
    ("增 值 税 发 票，优 惠", "增值税 发票 优惠", "spaced characters"),
    ("增*值*稅*發*票", "增值税 发票", "spaced characters"),
    ("增\u3000值\u3000税\u3000发\u3000票", "增值税 发票", "spaced characters"),
]
ORDINARY = [
    "Привет! Он сказал, что у нас всё хорошо. А ты? Сор и роса.",
    "Пришла SMSка про новый iPhone, с ним всё в пoрядке",
    "Γειά σου, το νέο laptop είναι εδώ και το θέλω",
    "مرحبا \u202eبالعالم\u202c",
    "TNFα binds NFκB at 5 μm and 3 kΩ",
    "The Russian word сор means litter",
    "Pick a b c d or x y z w, R.S.V.P. a.s.a.p. to N.A.S.A. by 1 2 3 4",
    "Am I a fan? M T W T F S S, a, e, i, o, u",
    "著名的乾隆皇帝，什么时候啰嗦过",
    "东、南、西、北，每吨 五 元",
    "我们 的 是 在 不 喜欢",
    "这是我の新手机，价格非常优惠，欢迎大家来电咨询",
]


def get_words(text, **options):
    return " ".join(tokenize_texts([text], **options).decode_tokens())


@pytest.mark.parametrize(("text", "expected_words", "disguise"), DISGUISED)
def test_tokenize_restores_words_and_names_disguise(text, expected_words, disguise):
    tokens = tokenize_texts(["plain", text, "plain"])
    assert tokens.decode_tokens() == ["plain", *expected_words.split(), "plain"]
    assert tokens.disguises == {1: {disguise}}
    assert tokenize_texts([text], version=1).disguises == {}


@pytest.mark.parametrize("text", ORDINARY)
def test_tokenize_leaves_ordinary_text_unchanged(text):
    tokens = tokenize_texts([text], include_symbols=True)
    assert tokens.keys.tolist() == tokenize_texts([text], "", True, version=1).keys.tolist()
    assert tokens.disguises == {}


def test_spaced_word_does_not_span_texts():
    tokens = tokenize_texts(["c a", "s h", "x"])
    assert (tokens.decode_tokens(), tokens.disguises) == (["c", "a", "s", "h", "x"], {})


@pytest.mark.parametrize(
    ("traditional", "simplified"),
    [
        ("請盡快回覆這封郵件，看著發票後付款", "请尽快回复这封邮件，看着发票后付款"),
        ("衞生署在這裏", "卫生署在这里"),
        ("这家著名的公司可以开發票", "这家著名的公司可以开发票"),
    ],
)
def test_traditional_chinese_has_simplified_tokens(traditional, simplified):
    assert get_words(traditional) == get_words(simplified) != get_words(traditional, version=1)


def test_japanese_is_split_by_script():
    text = "Amazonアカウントの情報を確認し、ﾊﾟｽﾜｰﾄﾞを再設定"
    assert get_words(text) == "amazon アカウント の 情報 を 確認 し パスワード を 再設定"
    assert "amazonアカウントの" in get_words(text, version=1)


def test_versions_agree_on_simplified_chinese_mail():
    lines = (Path(__file__).parents[2] / "corpora/starter/chinese-ham.jsonl").read_text("utf-8")
    texts = [json.loads(line)["body"] for line in lines.splitlines()]
    texts = [text for text in texts if b"?" not in text.encode("gb2312", "replace")]
    assert len(texts) > 100
    assert [get_words(text) for text in texts] == [get_words(text, version=1) for text in texts]
