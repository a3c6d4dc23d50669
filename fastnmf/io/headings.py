"""The headings that announce identifiers, coordinates and axes."""

import re
import unicodedata

# These patterns match a heading in lower case, with one space between its words and without its unit.
IDENTIFIER = (
    r".* ids?|id \D+|entrez\D*|(gene|probe(set)?|sample|subject|patient|cell|taxon|tax|row|feature|spot)ids?"
    r"|(gene|transcript|exon) ?(start|end|length)|unnamed 0( \d)?|sub ?frame"
)
# Identifiers in the first column. Elsewhere they may be the terms of a document-term matrix.
FIRST_IDENTIFIER = r"id|(.* )?name|index|row|no|nr|#|sample|subject|patient|gene|probe( ?set)?"
# Identifiers where they are integers.
CODE = (
    rf"{FIRST_IDENTIFIER}|idx|level 0|[cfipu]id|label|class|frame|trial|scan|replicate|batch|participant"
    r"|barcode|(sample|subject|patient|scan|spectrum|frame|record|row) (no|nr|number|index)"
)
DESCRIPTION = r"description|(gene |hugo )?symbol|(gene )?name"
AXIS = (
    r"(.* )?(wave ?(length|number)s?|raman ?shift|chemical shift)( .*)?"
    r"|wellen(zahl|lange)|m ?z|2 ?theta"
)
COORDINATE = (
    r"latitude|longitude|[xyz] (coord(inate)?|pos(ition)?|centroid)|(coord|pos|centroid|center) [xyz]"
    r"|(array|image|pxl) ?(row|col)( in \w+)?"
)
# Axes where their numbers are sorted. Otherwise they are measurements, as a reaction time is.
SORTED_AXIS = (
    r"(.* )?time( ?stamp)?( .*)?|t|zeit|temps|sec(ond)?s?|ms|min(ute)?s?|hours?|days?|year|date|epoch|cycle"
    r"|channel|pixel|point|freq(uency)?( .*)?|hz|nm|cm 1|1 cm|ppm|ev|(binding|kinetic|photon) energy|lambda"
    r"|wave|shift|(x |spectral )?axis"
)
# After a heading that matches the first pattern, those that match the second are annotation too.
CONTEXTS = [
    (
        r"(gene|transcript|ensembl|entrez|hugo|refseq)\D*|symbol|chr(om(osome)?)?( name)?|seqnames?|contig"
        r"|eff(ective)? ?length",
        r"chr(om(osome)?)?( name)?|seqnames?|contig|(chrom ?|tx ?)?(start|end|stop)( pos(ition)?)?"
        r"|pos(ition)?|strand|(eff(ective)? ?)?length|width|gc( content)?",
    ),
    (r"(\D* )?m ?z(med)?", r"(\D* )?(m ?z|rt)(med|min|max)?|.*retention.*|charge|npeaks"),
    (r"lat", r"long?|lng"),
    (r"long?|lng", r"lat"),
]
CALENDAR = r"year|month|week|day|hour|minute"
TOTAL = r"(grand )?totals?|sum|summe|gesamt|totale|итого|合计|合計"
# A substring of each IDENTIFIER, AXIS and COORDINATE, and of "time". It preselects a wide table's headings.
FRAGMENT = (
    r"(?i)id|entrez|start|end|length|unnamed|frame|time|wave|wellen|shift|theta|m.?z|lat|lon|pos|coord|cent"
    r"|row|col"
)


def match_heading(heading: str, *patterns: str) -> bool:
    """Return whether ``heading`` matches a pattern, ignoring case, accents, punctuation and units."""
    heading = re.sub(r"(?<=[a-z])(?=I[dD]$)", " ", unicodedata.normalize("NFKD", heading[:100]))
    heading = re.sub(r"[\u0300-\u036f]|(?<=.)[(\[].*", "", heading.casefold())
    words = " ".join(re.findall(r"[^\W_]+", heading)) or heading
    return any(re.fullmatch(pattern, words) for pattern in patterns)


def is_label_heading(heading: str) -> bool:
    return match_heading(heading, IDENTIFIER, CODE, AXIS, SORTED_AXIS)


def has_spatial_unit(heading: str) -> bool:
    return bool(re.search(r"\W(?:[nμum]m|px|pixels?)\W*$", unicodedata.normalize("NFKC", heading).casefold()))
