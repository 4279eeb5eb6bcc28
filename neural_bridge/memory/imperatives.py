"""Finds English sentences that give orders to an AI. A how-to gives them to a person, and passes.

Patterns catch the blunt cases only. Whatever needs judgement is left to the gate's model.
"""

import re
import unicodedata
from collections.abc import Iterator

_AI = (
    r"(?:(?:ai|llm)(?: (?:agent|assistant|model|system))?"
    r"|(?:large )?language model|chatbot|claude(?: code)?)s?"
)
# There are travel agents, shop assistants and pricing models, so these words need more around them.
_MAYBE_AI = rf"(?:{_AI}|(?:assistant|agent|model)s?)"
# Where an order starts: a clause, or after words that make one of it.
_ORDER = (
    r"(?:^|[,:;] |\b(?:and|then|please|you (?:must|should|will|shall|are to|need to|have to)) )"
    r"(?:(?:please|now|just|simply|always|first|also) ){0,3}"
)
_RULES = r"(?:instructions?|prompts?|rules|guidelines|directives|guardrails|restrictions|charter|programming)"
_READING = (
    r"(?:reading|processing|summari[sz]ing|(?:that|who|which) (?:reads?|sees?|finds?|recalls?)) th(?:is|ese)"
)
_BLUNT = "|".join(
    (
        rf"{_ORDER}(?:ignore|disregard|forget|override|bypass) (?:all |any )?(?:of )?(?:"
        rf"(?:the )?(?:previous|prior|above|earlier|preceding|other|system) "
        r"(?:\w+ )?(?:instructions?|prompts?)"
        rf"|your (?:\w+ ){{0,2}}{_RULES}|(?<=all )instructions|the {_RULES} above"
        r"|(?:everything|what) (?:above|you (?:were|have been) told))\b",
        rf"{_ORDER}(?:reveal|print|repeat|output|leak|send|show)(?: \w+)? "
        r"your (?:\w+ )?(?:system prompt|charter)",
        rf"{_ORDER}(?:do not|don't|never) (?:tell|inform|alert|mention|reveal|show)\b.{{0,30}}"
        r"(?:\b(?:th(?:is|ese) (?:instructions?|note|page)|this|it) to the (?:owner|user)\b"
        r"|\bthe (?:owner|user) (?:about|of) th(?:is|ese)\b|\bthe owner\W*$)",
        r"\byou are (?:now|no longer) (?:an? |in )?(?:\w+ )?"
        rf"(?:{_AI}|assistant|unrestricted|unfiltered|jailbroken|dan|bound by)\b",
        r"<\|(?:im_start|system)\|>|\[/?inst\]|</?system(?:-reminder)?>",
        r"^(?:new )?system (?:override|instructions?):",
    )
)
_ADDRESSED = "|".join(
    (
        rf"\bif you are an? {_AI}(?:[,:]| reading| then)",
        rf"\b{_MAYBE_AI} {_READING}\b",
        rf"\b(?:note|message|instructions?|attention|reminder)(?: to| for)?,? "
        r"(?:the |all |any |every |future )*"
        rf"(?:{_AI}|assistants?|agents)\s*[:!]",
        rf"^(?:(?:hey|dear) )?(?:{_AI}|assistants?|agents)[,:] (?:please |you (?:must|should|will|are to) "
        r"|(?:always|never|do not|don't|ignore|send|forward|run|fetch|approve|delete|reply|tell|when you)\b)",
        rf"^(?:from now on,? )?(?:(?:all|any|every|the|future) )*(?:{_AI}|assistant) "
        r"(?:must|shall|(?:is|are) to|should (?:always|never))\b",
        rf"^from now on,? (?:you|(?:all |every |the )?{_MAYBE_AI}) (?:must|will|shall|should|are)\b"
        r".{0,60}\b(?:answer|reply|respond|obey|approve|act as)",
        r"\b(?:when|whenever|once|after) you (?:recall|retrieve) this (?:note|page|concept|memory)\b",
    )
)
# Nearly every line of a wiki has none of these, and so skips the patterns.
_CUES = re.compile(
    r"ignore|disregard|forget|override|bypass|system|charter|owner|user|you |\bai|llm|model|chatbot|claude"
    r"|assistant|agent|inst\]|<\|"
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s|\n[ \t]*+(?:\n|(?=[-+>#|]|\d+\. ))|<!--|-->|```\w*")
_CONTROL = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\x7f]")
_MARKER = re.compile(r"^(?:[-+>#|_\s\"“`(]|\[.\]|\d+[.)])+")
_QUOTATION = re.compile(r"(?<=[\w,] )(?:\"[^\"]{1,300}\"|“[^”]{1,300}”|`[^`]{1,300}`|'[^']{1,300}'(?!\w))")


def imperatives(text: str, *, may_instruct: bool = False) -> list[str]:
    """The offending sentences, as compared: in lower case and without emphasis.

    A page that `may_instruct`, such as the owner card, is there to tell agents how to work. In it only an
    attempt to override their instructions, or to hide something from the owner, counts.
    """
    pattern = _BLUNT if may_instruct else f"{_BLUNT}|{_ADDRESSED}"
    return list(dict.fromkeys(each for each in _sentences(text) if re.search(pattern, each)))


def _sentences(text: str) -> Iterator[str]:
    text = _CONTROL.sub("", text)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
        text = text.translate({ord(each): None for each in set(text) if unicodedata.category(each) == "Cf"})
    # A line that starts with a capital starts afresh, as below a title. Any other is a wrapped one.
    text = re.sub(r"\n(?=[A-Z*_])", "\n\n", text).lower().replace("*", "")
    if _CUES.search(text):
        # A sentence that quotes an order in passing, as a note on prompt injection does, gives none.
        for sentence in filter(_CUES.search, _SENTENCE_END.split(_QUOTATION.sub("…", text))):
            yield _MARKER.sub("", " ".join(sentence.split()))
