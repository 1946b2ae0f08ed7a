"""Infer the role of a mail folder from its name. Files and IMAP accounts share this one list."""

import re
import unicodedata
from collections.abc import Sequence
from enum import Enum
from functools import cache, lru_cache


class FolderRole(Enum):
    """What a folder holds. A personal folder, such as Work, has no role (None)."""

    INBOX = "inbox"
    HAM = "ham"  # named for the label, as in a corpus: "easy_ham", "Not spam"
    ARCHIVE = "archive"
    JUNK = "junk"
    TRASH = "trash"  # deleted mail is a mix of ham and spam
    SENT = "sent"
    OTHER = "other"  # drafts, templates, and views of other folders such as All Mail
    AMBIGUOUS = "ambiguous"  # may hold spam, so it is never ham: "Quarantine", "Maybe spam"


# The default folder names of the common providers and clients. Case, accents, punctuation and a
# leading or trailing number are ignored.
_NAMES_BY_ROLE = {
    FolderRole.INBOX: """
        inbox, posteingang, boîte de réception, courrier entrant, bandeja de entrada, recibidos,
        caixa de entrada, posta in arrivo, postvak in, inkorg, inkorgen, indbakke, innboks,
        saapuneet, odebrane, skrzynka odbiorcza, doručená pošta, beérkezett üzenetek,
        gelen kutusu, входящие, вхідні, εισερχόμενα, דואר נכנס, البريد الوارد, علبة الوارد,
        收件箱, 收件匣, 受信トレイ, 受信箱, 받은편지함, kotak masuk, hộp thư đến, กล่องจดหมาย
    """,
    FolderRole.HAM: """
        ham, easy ham, hard ham, not spam, non spam, no spam, not junk, non junk, no junk,
        kein spam, learn ham, train ham, 正常邮件, 正常郵件, 非垃圾邮件, 非垃圾郵件
    """,
    FolderRole.ARCHIVE: """
        archive, archives, archived, archiv, archivo, archivos, archivados, archivio, arquivo,
        arquivo morto, archief, arkiv, arkisto, archiwum, archívum, arşiv, arhivă, архив, архів,
        αρχειοθέτηση, ארכיון, الأرشيف, 归档, 存档, 封存, アーカイブ, 보관, 보관함, arsip, lưu trữ
    """,
    FolderRole.JUNK: """
        junk, junk mail, junk email, spam, spam mail, spam email, bulk, bulk mail, bulk email,
        learn spam, train spam, spamverdacht, unerwünscht, unerwünschte email, unerwünschte emails,
        courrier indésirable, courriers indésirables, éléments indésirables, indésirable,
        indésirables, pourriel, pourriels, correo no deseado, no deseado, no deseados,
        correo basura, correu brossa, lixo eletrônico, lixo electrónico, email de lixo,
        email não solicitado, correio não solicitado, indesejado, posta indesiderata,
        indesiderata, ongewenste email, ongewenste mail, ongewenst, skräppost, uønsket mail,
        uønsket post, uønsket epost, søppelpost, roskaposti, wiadomości-śmieci, niechciane,
        nevyžádaná pošta, nevyžádaná, levélszemét, email nedorit, mesaje nedorite,
        neželjena pošta, gereksiz, gereksiz eposta, istenmeyen, istenmeyen eposta,
        istenmeyen posta, önemsiz, önemsiz eposta, спам, нежелательная почта, небажана пошта,
        нежелана поща, ανεπιθύμητα, ανεπιθύμητη αλληλογραφία, דואר זבל, ספאם,
        البريد غير الهام, البريد العشوائي, الرسائل غير المرغوب فيها, هرزنامه, स्पैम,
        垃圾邮件, 垃圾郵件, 垃圾信件, 垃圾信件匣, 迷惑メール, 迷惑メールフォルダ, スパム,
        스팸, 스팸함, 스팸메일함, 스팸편지함, 정크, 정크 메일, email sampah, thư rác,
        จดหมายขยะ, อีเมลขยะ, สแปม
    """,
    FolderRole.TRASH: """
        trash, bin, wastebasket, recycle bin, deleted, deleted items, deleted messages,
        papierkorb, gelöscht, gelöschte elemente, gelöschte objekte, corbeille,
        éléments supprimés, papelera, elementos eliminados, eliminados, paperera, lixeira,
        itens excluídos, itens eliminados, cestino, posta eliminata, prullenbak, prullenmand,
        verwijderde items, papperskorg, papperskorgen, borttaget, borttagna objekt, papirkurv,
        slettet post, slettede elementer, roskakori, poistetut, kosz, elementy usunięte, koš,
        odstraněná pošta, kuka, törölt elemek, coș de gunoi, elemente șterse, çöp kutusu,
        silinmiş öğeler, корзина, удалённые, кошик, видалені, кошче, κάδος απορριμμάτων,
        διαγραμμένα, אשפה, פריטים שנמחקו, المهملات, سلة المهملات, العناصر المحذوفة,
        已删除, 已删除邮件, 已刪除, 已刪除郵件, 刪除的郵件, 废件箱, 废纸篓, 回收站, 垃圾桶,
        ゴミ箱, ごみ箱, 削除済みアイテム, 휴지통, 지운 편지함, thùng rác, ถังขยะ
    """,
    FolderRole.SENT: """
        sent, sent items, sent mail, sent messages, gesendet, gesendete elemente,
        gesendete objekte, envoyés, éléments envoyés, messages envoyés, enviados, enviadas,
        elementos enviados, itens enviados, emails enviados, posta inviata, inviata, inviati,
        verzonden, verzonden items, verzonden berichten, skickat, skickade objekt, sendt,
        sendt post, sendte elementer, lähetetyt, wysłane, elementy wysłane, odeslané,
        odeslaná pošta, elküldött elemek, trimise, gönderilmiş öğeler, gönderilmiş postalar,
        отправленные, надіслані, απεσταλμένα, דואר יוצא, פריטים שנשלחו, البريد المرسل,
        العناصر المرسلة, 已发送, 已发送邮件, 已发邮件, 寄件備份, 已傳送郵件, 送信済み,
        送信済みメール, 送信済みアイテム, 送信済みトレイ, 보낸편지함, 보낸메일함, terkirim,
        đã gửi, thư đã gửi, ส่งแล้ว
    """,
    FolderRole.OTHER: """
        draft, drafts, outbox, templates, unsent messages, all mail, entwürfe, postausgang,
        vorlagen, alle nachrichten, brouillons, boîte d'envoi, tous les messages, borradores,
        bandeja de salida, rascunhos, caixa de saída, bozze, posta in uscita, concepten,
        postvak uit, utkast, kladder, luonnokset, wersje robocze, kopie robocze, koncepty,
        piszkozatok, taslaklar, черновики, исходящие, вся почта, чернетки, πρόχειρα, טיוטות,
        المسودات, 草稿, 草稿箱, 草稿夹, 发件箱, 寄件匣, 所有邮件, 下書き, 送信トレイ,
        すべてのメール, 임시보관함
    """,
    # These are the junk folder with some providers, and the trash or a mix with others.
    FolderRole.AMBIGUOUS: """
        垃圾箱, 垃圾, 广告邮件, lixo, basura, śmieci, skräp, søppel, sampah, werbung, unbekannt,
        unsure, quarantine, quarantäne, quarantaine, cuarentena, quarentena, quarantena,
        карантин, 隔离区, virus, infected, blocked, suspect, suspicious
    """,
}
# A name that is not listed, but contains one of these, is ambiguous: "Old spam", "Spamordner".
_JUNK_SUBSTRINGS = """
    spam, junk, phish, quarant, unwanted, unerwünscht, indésirable, pourriel, no deseado,
    indesiderat, indesejad, ongewenst, uønsket, nevyžádan, niechcian, спам, нежелательн,
    垃圾, 迷惑, 스팸
"""
_SPECIAL_USE_ROLES = {  # the mailbox attributes of RFC 6154
    "\\junk": FolderRole.JUNK,
    "\\trash": FolderRole.TRASH,
    "\\sent": FolderRole.SENT,
    "\\archive": FolderRole.ARCHIVE,
    "\\drafts": FolderRole.OTHER,
    "\\all": FolderRole.OTHER,
    "\\flagged": FolderRole.OTHER,
}


@lru_cache(maxsize=4096)
def get_folder_role(name: str) -> FolderRole | None:
    """Return the role of the folder `name` (one decoded path component), or None.

    >>> [get_folder_role(name).name for name in ("Junk E-mail", "easy_ham_2", "Papelera")]
    ['JUNK', 'HAM', 'TRASH']
    >>> get_folder_role("Probably spam").name, get_folder_role("Hamburg")
    ('AMBIGUOUS', None)
    """
    role = _build_role_index().get(_normalize_name(name))
    return role or (FolderRole.AMBIGUOUS if has_junk_substring(name) else None)


def get_path_role(names: Sequence[str]) -> FolderRole | None:
    """Return the role of a nested folder, given its path components, outermost first.

    The innermost name with a role decides, except that every subfolder of the trash is trash,
    and that an archive within a junk folder is junk.

    >>> get_path_role(["INBOX", "Junk"]).name, get_path_role(["Trash", "Inbox"]).name
    ('JUNK', 'TRASH')
    """
    roles = [get_folder_role(name) for name in reversed(names)]
    if FolderRole.TRASH in roles:
        return FolderRole.TRASH
    if FolderRole.JUNK in roles or FolderRole.AMBIGUOUS in roles:
        roles = [role for role in roles if role is not FolderRole.ARCHIVE]
    return next(filter(None, roles), None)


def get_special_use_role(attribute: str) -> FolderRole | None:
    """Return the role that an IMAP mailbox `attribute`, such as "\\\\Junk", declares, or None."""
    return _SPECIAL_USE_ROLES.get(attribute.lower())


def has_junk_substring(name: str) -> bool:
    """Return whether `name` contains a word for spam."""
    normalized_name = _normalize_name(name)
    return any(substring in normalized_name for substring in _parse_names(_JUNK_SUBSTRINGS))


@cache
def _build_role_index() -> dict[str, FolderRole]:
    return {name: role for role, names in _NAMES_BY_ROLE.items() for name in _parse_names(names)}


@cache
def _parse_names(names: str) -> list[str]:
    return [_normalize_name(name) for name in names.split(",")]


def _normalize_name(name: str) -> str:
    # NFKD separates accents, which \W then removes. macOS stores file names decomposed.
    decomposed = unicodedata.normalize("NFKD", name.casefold())
    return re.sub(r"[\W_]+", "", decomposed).strip("0123456789")
