"""Turns a file's bytes into text, by the rules of common/text_decoding.h."""

import json
import re

from vtrain._errors import InvalidError

# What the "surrogateescape" handler makes of a byte that is not UTF-8.
_STRAY = "[\udc80-\udcff]"
_NOT_WESTERN = re.compile(f"[\udc81\udc8d\udc8f\udc90\udc9d]|{_STRAY}{{4}}")
_UTF_8 = re.compile(f"(?!{_STRAY})[^\0-\x7f]")


def decode(data: bytes, name: str) -> str:
    """Reads UTF-8, UTF-16, UTF-32 or Windows-1252, and ends every line with a line feed."""

    def refuse(before: str, cause: str) -> InvalidError:
        line = _tidy(before).count("\n") + 1
        return InvalidError(f"{name}:{line}: {cause}; save it as UTF-8")

    encoding = json.detect_encoding(data)
    if encoding.startswith("utf-8"):
        text = data.decode(errors="surrogateescape")
        if stray := re.search(_STRAY, text):
            if utf_8 := _UTF_8.search(text):
                place = max(stray.start(), utf_8.start())
                raise refuse(text[:place], "the file mixes UTF-8 with another encoding")
            if foreign := _NOT_WESTERN.search(text):
                raise refuse(text[: foreign.start()], "the text is neither UTF-8 nor Windows-1252")
            text = data.decode("cp1252")
    else:
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError as error:
            before = data[: error.start].decode(encoding, errors="replace")
            raise refuse(before, f"the text is not valid {encoding[:6].upper()}") from None
    if "\0" in text:
        raise refuse(text.partition("\0")[0], "the file is not text, since it holds a zero byte")
    return _tidy(text)


def _tidy(text: str) -> str:
    return re.sub("\r\n?", "\n", text).replace("\ufeff", "")
