"""Limits on reading a message. Past a limit, it is classified on the part read and flagged."""

MAX_MESSAGE_BYTES = 32 * 2**20
MAX_HEADER_BYTES = 64 * 2**10  # Of a larger block, only the essential fields are kept.
MAX_FIELD_BYTES = 8 * 2**10  # Of one field that is decoded, such as the subject.
MAX_NAME_BYTES = 2**10  # Of a file name, or of a forward's subject.
MAX_PARTS = 25_000  # Multiparts can nest to any depth within this.
MAX_PART_HEADER_BYTES = 2 * 2**20  # Of all parts and forwards together.
MAX_FORWARD_DEPTH = 16
MAX_FORWARD_BYTES = 2 * MAX_MESSAGE_BYTES  # In total; a forward in a forward counts twice.
MAX_FORWARD_SUBJECTS = 500
MAX_DECODED_BYTES = 8 * 2**20  # Of all text parts together.
# HTML tags and CSS declarations, characters of RTF, or malformed lines of a transfer encoding.
MAX_MARKUP_ITEMS = 350_000
ITEMS_PER_ATTRIBUTE = 8  # An HTML attribute counts as this many items.
MAX_SCANNED_CHARACTERS = 4_000_000  # Searched for words that are not padding.
MAX_TEXT_CHARACTERS = 100_000
MAX_LINKS = 200
MAX_ATTACHMENTS = 200

# A compressed file or an archive may expand to the allowance plus this ratio times its own size.
# Mail compresses about 5:1.
EXPANSION_ALLOWANCE_BYTES = 2 * MAX_MESSAGE_BYTES
MAX_EXPANSION_RATIO = 100
MAX_ARCHIVE_MEMBERS = 300_000
MAX_ARCHIVE_DEPTH = 64
MAX_OUTLOOK_FILE_BYTES = 2 * MAX_MESSAGE_BYTES
