"""What a column's name says about whether bags that share its value belong together."""

import re

from bagwise.preprocessing.parsing.names import words


def _set_of(text: str) -> frozenset[str]:
    return frozenset(text.split())


#: Words that can only mean whom a bag came from.
PATIENTS = _set_of("patient participant donor proband person individual volunteer paciente")
#: Words that mean the same in a study, but may also head a category: an e-mail's subject.
SUBJECTS = _set_of("subject subj usubj case pat pt animal mouse rat")
_OTHER_PEOPLE = _set_of(
    "customer cust user client member account household family speaker student employee driver "
    "player author respondent subscriber visitor borrower cardholder owner child infant"
)
_PEOPLE = PATIENTS | SUBJECTS | _OTHER_PEOPLE
_IDS = _set_of("id ids identifier uid uuid guid barcode submitter key hash pseudonym ref reference")
_LABELS = _set_of("no nr num number name code anon anonymous hashed masked original source unique")
_PERSONAL_IDS = {"mrn", "medical record", "nhs", "hospital number", "ssn"}
_BARE_IDS = {"pid", "submitter id"}  # mostly a patient's, but they do not say so
_CATEGORIES = _set_of(
    "product item sku article upc ean asin isbn brand category class type kind genre tag topic "
    "model version plan tariff campaign coupon promo promotion channel status state stage grade "
    "level label diagnosis icd drug gene species event error page route flight currency language "
    "store shop merchant vendor supplier seller warehouse department branch district region "
    "country city town county neighbourhood neighborhood area zone zip zipcode postcode postal "
    "location host hostname domain server ip url port site hospital centre center clinic ward "
    "institution lab scanner batch plate fold split date time timestamp ts year month week day "
    "hour quarter period age count size amount price quantity score total"
)


def find_person_word(name: str) -> tuple[str, bool]:
    """Return the kind of person that a column names, or "", and whether it is called an id.

    >>> [find_person_word(name) for name in ("cases.submitter_id", "Donor", "patient_age")]
    [('case', True), ('donor', False), ('', False)]
    """
    said = _split(name)
    rest = [word for word in said if word not in _IDS | _LABELS]
    if {" ".join(said), " ".join(rest), *rest[-1:]} & _PERSONAL_IDS:
        return "patient", True
    if " ".join(said) in _BARE_IDS:
        return " ".join(said), True
    last = rest[-1] if rest else ""
    if _IDS & set(said) and last.removesuffix("s") in _PEOPLE:
        return last.removesuffix("s"), True
    # Other words before a bare one make it a fact about the person: is_donor, cost_per_patient.
    own = set(_split(name.rpartition(".")[2])) - _LABELS
    return (last, False) if last in _PEOPLE and own <= {last} else ("", False)


def is_id_name(name: str) -> bool:
    """Return whether a column is called an id, such as `lesion_id` or `barcode`."""
    said = _split(name)
    return bool(said) and (said[-1] in _IDS or said[0] == "id" or said[-1] in ("pid", "eid", "sid"))


def is_category_name(name: str) -> bool:
    """Return whether a column names a thing, place, time or amount that strangers may share.

    >>> [is_category_name(name) for name in ("product_id", "zipCode", "site_specimen_id")]
    [True, True, False]
    """
    rest = [word for word in _split(name) if word not in _IDS | _LABELS and not word.isdigit()]
    return bool(rest and {rest[-1], rest[-1].removesuffix("s")} & _CATEGORIES)


def _split(name: str) -> list[str]:
    """Split a name into words, also where they run together, as in USUBJID."""
    said = []
    # pandas marks a column that a merge or a header repeats.
    for word in words(re.sub(r"(?i)(?<=id)(_[xy]|\.\d)$", "", name)):
        glued = re.fullmatch(r"(.+?)(u?u?id|no|nr|num|number|name|code)", word)
        if word.endswith("id") and word[:-2] in _PEOPLE | _CATEGORIES:
            said += [word[:-2], "id"]
        else:
            said += glued.groups() if glued and glued[1] in _PEOPLE | _CATEGORIES else [word]
    return said
