"""The publications that a methods paragraph cites."""

from nlg_optverify.report.content.blocks import Work

NG = Work("ng2018yearning", "Ng", "Andrew Ng", 2018, "Machine Learning Yearning", "book", "deeplearning.ai")
STAHLBERG = Work(
    "stahlberg2019search",
    "Stahlberg and Byrne",
    "Felix Stahlberg and Bill Byrne",
    2019,
    "On NMT Search Errors and Model Errors: Cat Got Your Tongue?",
    "inproceedings",
    "Proceedings of EMNLP-IJCNLP",
    "3356–3362",
)
FAIRSEQ = Work(
    "ott2019fairseq",
    "Ott et al.",
    "Myle Ott and Sergey Edunov and Alexei Baevski and Angela Fan and Sam Gross and Nathan Ng and David Grangier "
    "and Michael Auli",
    2019,
    "fairseq: A Fast, Extensible Toolkit for Sequence Modeling",
    "inproceedings",
    "Proceedings of NAACL-HLT (Demonstrations)",
    "48–53",
)
BLEU = Work(
    "papineni2002bleu",
    "Papineni et al.",
    "Kishore Papineni and Salim Roukos and Todd Ward and Wei-Jing Zhu",
    2002,
    "BLEU: a Method for Automatic Evaluation of Machine Translation",
    "inproceedings",
    "Proceedings of ACL",
    "311–318",
)
CHRF = Work(
    "popovic2015chrf",
    "Popović",
    "Maja Popović",
    2015,
    "chrF: character n-gram F-score for automatic MT evaluation",
    "inproceedings",
    "Proceedings of the Tenth Workshop on Statistical Machine Translation",
    "392–395",
)
SACREBLEU = Work(
    "post2018clarity",
    "Post",
    "Matt Post",
    2018,
    "A Call for Clarity in Reporting BLEU Scores",
    "inproceedings",
    "Proceedings of the Third Conference on Machine Translation: Research Papers",
)
ROUGE = Work(
    "lin2004rouge",
    "Lin",
    "Chin-Yew Lin",
    2004,
    "ROUGE: A Package for Automatic Evaluation of Summaries",
    "inproceedings",
    "Text Summarization Branches Out",
    "74–81",
)
KOEHN = Work(
    "koehn2004significance",
    "Koehn",
    "Philipp Koehn",
    2004,
    "Statistical Significance Tests for Machine Translation Evaluation",
    "inproceedings",
    "Proceedings of EMNLP",
    "388–395",
)
WILSON = Work(
    "wilson1927inference",
    "Wilson",
    "Edwin B. Wilson",
    1927,
    "Probable Inference, the Law of Succession, and Statistical Inference",
    "article",
    "Journal of the American Statistical Association",
    "209–212",
    "22",
)
MCNEMAR = Work(
    "mcnemar1947note",
    "McNemar",
    "Quinn McNemar",
    1947,
    "Note on the Sampling Error of the Difference Between Correlated Proportions or Percentages",
    "article",
    "Psychometrika",
    "153–157",
    "12",
)
