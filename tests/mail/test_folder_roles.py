import unicodedata

import pytest

from spamnb.mail import folder_roles
from spamnb.mail.folder_roles import (
    FolderRole,
    get_folder_role,
    get_path_role,
    get_special_use_role,
)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("INBOX", FolderRole.INBOX),
        ("Junk-E-Mail", FolderRole.JUNK),
        ("spam_2", FolderRole.JUNK),
        ("Courrier indesirable", FolderRole.JUNK),
        (unicodedata.normalize("NFD", "Skräppost"), FolderRole.JUNK),
        ("İstenmeyen E-posta", FolderRole.JUNK),
        ("迷惑メール", FolderRole.JUNK),
        ("NotSpam", FolderRole.HAM),
        ("非垃圾邮件", FolderRole.HAM),
        ("Удаленные", FolderRole.TRASH),
        ("已删除邮件", FolderRole.TRASH),
        ("Gesendete Elemente", FolderRole.SENT),
        ("Archive 2024", FolderRole.ARCHIVE),
        ("Drafts", FolderRole.OTHER),
        ("垃圾箱", FolderRole.AMBIGUOUS),
        ("Spamordner", FolderRole.AMBIGUOUS),
        ("Hamburg", None),
        ("2024", None),
    ],
)
def test_get_folder_role_ignores_case_accents_and_punctuation(name, expected):
    assert get_folder_role(name) is expected


def test_each_listed_name_has_one_role():
    for role, names in folder_roles._NAMES_BY_ROLE.items():
        assert {get_folder_role(name) for name in names.split(",")} == {role}


def test_get_path_role_inherits_role_of_parent():
    assert get_path_role(["INBOX", "Work"]) is FolderRole.INBOX
    assert get_path_role(["INBOX", "Old junk"]) is FolderRole.AMBIGUOUS
    assert get_path_role(["Work"]) is None


def test_get_special_use_role_ignores_case():
    assert get_special_use_role("\\JUNK") is FolderRole.JUNK
    assert get_special_use_role("\\HasChildren") is None
