import opencc
import pytest

from spamnb.tokenization.simplification import simplify_chinese


@pytest.mark.parametrize("region", ["tw", "hk"])
@pytest.mark.parametrize(
    "text",
    [
        "著名的饼干厂开发了显著改进的配方",
        "他看着乾隆年间的画，一目了然",
        "请勿以任何借口转账，卫生局提醒",
    ],
)
def test_simplify_chinese_inverts_opencc(region, text):
    traditional = opencc.OpenCC(f"s2{region}").convert(text)
    assert traditional != text
    assert simplify_chinese(traditional) == simplify_chinese(text) == text
