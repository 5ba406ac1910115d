"""The appendix compiles, and the PDF says what the records say."""

import re
import subprocess
import unicodedata

import pytest
from report_programs import compile_latex, program, require_font
from report_support import (
    ARABIC,
    CHINESE,
    MARKUP,
    SPELLED_ESCAPES,
    UNUSUAL_RUNS,
    awkward_records,
    make_record,
    ordinary_records,
    write_run,
)

from nlg_optverify.attribution.advice import answer
from nlg_optverify.cli.main import main
from nlg_optverify.errors import OptverifyError
from nlg_optverify.report.latex.text import LATIN

DOCUMENT = "optverify-test-document.tex"


def squeezed(text):
    """Without what typesetting changes: spaces, hyphens at line ends, ligatures and minus signs."""
    return re.sub(r"[\s−-]", "", unicodedata.normalize("NFKC", text))


def code_points(text):
    return "".join(f"[U+{ord(character):04X}]" if character not in LATIN else character for character in text)


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    directory = tmp_path_factory.mktemp("awkward")
    (directory / "secret.tex").write_text("LEAKED")
    every_latin_character = make_record(5, "constraint", " ".join(sorted(LATIN)))
    write_run(directory, [*awkward_records(), every_latin_character], ["latex"], model=f"{CHINESE[0]}%.pt")
    return directory


@pytest.mark.parametrize("engine", ["pdflatex", "xelatex", "lualatex"])
def test_text_is_printed_and_never_run(awkward, engine):
    text = compile_latex(awkward / DOCUMENT, engine)
    assert "LEAKED" not in text and "--max-len-b" in text
    for sentence in (MARKUP, SPELLED_ESCAPES, "sleeps [U+1F642] on", "[and 112 more characters]", "[empty]"):
        assert squeezed(sentence) in squeezed(text)
    if engine != "xelatex":
        assert all(squeezed(code_points(sentence)) in squeezed(text) for sentence in (*ARABIC, *CHINESE))


def test_xelatex_sets_other_scripts_in_their_own_fonts(awkward):
    for family in ("Noto Serif CJK SC", "Noto Naskh Arabic", "Noto Serif"):
        require_font(family)
    text = squeezed(compile_latex(awkward / DOCUMENT, "xelatex"))
    assert CHINESE[1] in text and "Кошкаспит" in text
    assert "ق" in text and "U+06" not in text


def test_the_fragment_fits_a_two_column_paper_in_another_folder(tmp_path):
    report = write_run(tmp_path / "my run", ordinary_records(), ["latex"])
    paper = tmp_path / "paper.tex"
    paper.write_text(
        r"\documentclass[twocolumn]{article}\usepackage{times,booktabs,graphicx,natbib}\bibliographystyle{plainnat}"
        r"\newcommand{\optverifydir}{my run/}\newcommand{\optverifycite}[2]{\citep{#1}}"
        r"\newcommand{\optverifyworks}[1]{}"
        r"\begin{document}\input{my run/optverify-test}\bibliography{works}\end{document}"
    )
    (tmp_path / "my run" / "optverify-test.bib").rename(tmp_path / "works.bib")
    compile_latex(paper)
    subprocess.run([program("bibtex"), "paper"], cwd=tmp_path, capture_output=True, check=True)
    compile_latex(paper)
    text = squeezed(compile_latex(paper))
    for expected in (*answer(report.summary), report.signature, "Stahlberg and Byrne, 2019", "Cat Got Your Tongue?"):
        assert squeezed(expected) in text
    assert "undefined" not in (tmp_path / "paper.log").read_text(errors="replace")


def test_figures_are_vectors_without_type_3_fonts(awkward):
    figures = sorted((awkward / "optverify-test-figures").iterdir())
    assert [figure.name for figure in figures] == ["grid.pdf", "lengths.pdf", "margins.pdf"]
    for content in (figure.read_bytes() for figure in figures):
        assert content.startswith(b"%PDF") and b"/Subtype /Image" not in content and b"/Type3" not in content


@pytest.mark.parametrize("name", ["no errors", "all skipped", "summaries", "outputs as text", "sweep"])
def test_unusual_runs_compile(name, tmp_path):
    records, changes = UNUSUAL_RUNS[name]()
    report = write_run(tmp_path, records, ["latex"], **changes)
    assert squeezed(answer(report.summary)[0]) in squeezed(compile_latex(tmp_path / DOCUMENT))


def test_a_comparison_compiles(tmp_path):
    write_run(tmp_path / "a", [make_record(0, source=MARKUP)], [])
    write_run(tmp_path / "b", [make_record(0, "correct", source=MARKUP)], [])
    main(["compare", str(tmp_path / "a"), str(tmp_path / "b"), "--format", "latex", "--dir", str(tmp_path)])
    text = squeezed(compile_latex(tmp_path / "optverify-comparison-document.tex"))
    assert all(squeezed(expected) in text for expected in ("Id 0: model to correct", MARKUP, "McNemar, 1947"))


def test_a_subset_that_tex_cannot_name_is_refused(tmp_path):
    with pytest.raises(OptverifyError, match="LaTeX cannot read"):
        write_run(tmp_path, [make_record(0)], ["latex"], subset="100%")
