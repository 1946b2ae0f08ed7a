from urllib.parse import quote

import pytest

from spamnb.mail.links import extract_hosts, unwrap_links

URL = "https://my-prizes.example.net/claim"
ENCODED = quote(URL, safe="")
SAFE_LINK = f"https://eur01.safelinks.protection.outlook.com/?url={ENCODED}&data=05%7C02&reserved=0"


@pytest.mark.parametrize(
    "link",
    [
        SAFE_LINK,
        "https://urldefense.proofpoint.com/v2/url?u=https-3A__my-2Dprizes.example.net_claim&d=Dw",
        f"https://urldefense.com/v3/__{URL}__;!!abc!def$",
        f"https://urldefense.com/v3/__{URL.replace('//', '/')}__;!!abc!def$",
        f"https://protect.checkpoint.com/v2/r01/___{URL}___.YzJ1",
        f"https://linkprotect.cudasvc.com/url?a={ENCODED}&c=E,1",
        f"https://secure-web.cisco.com/1aB-c_d/{ENCODED}",
        f"https://smex-ctp.trendmicro.com:443/wis/clicktime/v1/query?url={ENCODED}&umid=1",
        f"https://www.google.com/url?sa=t&url={ENCODED}&usg=A",
        f"https://www.google.com/url?q={quote(SAFE_LINK, safe='')}",
    ],
)
def test_unwrap_links_restores_url(link):
    assert unwrap_links(f"Open <{link}> today") == f"Open <{URL}> today"
    assert extract_hosts([link]) == ["my-prizes.example.net"]


@pytest.mark.parametrize(
    "link",
    [
        "https://url.uk.m.mimecastprotect.com/s/AbC?domain=example.net",
        "https://eu-central-1.protection.sophos.com?d=example.net&u=aHR0",
    ],
)
def test_extract_hosts_reads_domain_parameter(link):
    assert extract_hosts([link]) == ["example.net"]


@pytest.mark.parametrize(
    "link",
    [
        f"https://evil.example/?url={ENCODED}",
        f"https://safelinks.protection.outlook.com.evil.example/?url={ENCODED}",
        f"https://evil.example/https://www.google.com/url?q={ENCODED}",
        "https://www.google.com@evil.example/url?q=https://bank.example",
    ],
)
def test_extract_hosts_ignores_url_in_unknown_link(link):
    [host] = extract_hosts([link])
    assert host.endswith("evil.example")


def test_unwrap_links_keeps_other_pages_of_wrapper_host():
    text = "https://www.google.com/search?q=lunch https://www.trendmicro.com/en/"
    assert unwrap_links(text) == text
