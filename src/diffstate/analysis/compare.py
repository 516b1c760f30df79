"""`compare`: the one driver that every method runs under."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from diffstate import cluster
from diffstate.analysis.ambient import ambient_sources
from diffstate.analysis.diagnostics import diagnose
from diffstate.analysis.fitting import fit_cell_types
from diffstate.analysis.options import Options, caveats, sample_columns
from diffstate.analysis.replication import check_table_rows
from diffstate.analysis.result import Result
from diffstate.analysis.run_record import RunRecord, installed_versions, plain
from diffstate.analysis.study import plan_study
from diffstate.analysis.table import check_table_size, result_table
from diffstate.data.dataset import as_dataset, open_source
from diffstate.data.source import RAW, Source
from diffstate.data.summarise import summarise
from diffstate.data.units import find_units
from diffstate.design.formula import Formula, parse_formula
from diffstate.design.variables import variable_table
from diffstate.errors import InputError, listing, unknown
from diffstate.labels import as_list, count, label
from diffstate.methods import find_method
from diffstate.methods.base import Method
from diffstate.parallel import threads
from diffstate.schema import Exclusion, exclusion_table


def compare(
    data: Any,
    *,
    sample: str | Sequence[str] | None = None,
    condition: str,
    cell_type: str | None = None,
    reference: Any = None,
    design: str | None = None,
    contrasts: Any = None,
    method: str | Method | None = None,
    values: str | None = None,
    samples: Any = None,
    layer: str | None = None,
    where: Mapping[str, Any] | None = None,
    min_cells: int = 10,
    min_samples: int = 2,
    filter_genes: bool = True,
    lfc_threshold: float = 0.0,
    robust: bool = False,
    variance_groups: str | None = None,
    offsets: str | None = None,
    control_genes: Sequence[str] | None = None,
    annotate: bool | Sequence[str] = False,
    aggregated: bool = False,
    assume_counts: bool = False,
    independent_samples: bool = False,
    as_published: bool = False,
    n_jobs: int | None = None,
    client: Any = None,
) -> Result:
    """Find the genes that change with a condition within each cell type, with samples as the replicates.

    Parameters
    ----------
    data
        An AnnData (in memory, backed or Dask-backed), a path, a list of paths, or a `Dataset`, which lists the
        formats. It is never modified.
    sample
        The column or columns that identify one biological sample. Optional only for the output of `aggregate`
        or `read_table`.
    condition
        The column that is tested. A numeric one without `reference` or `contrasts` is tested as a slope.
    cell_type
        The column of cell types. Without it there is one, "all". If it is also the `condition`, cell types are
        compared with each other, paired by sample.
    reference
        The level that every other level is compared with.
    design
        A formula such as "~ donor + stim" or "~ time * group + (1 | patient)". By default, the condition alone.
    contrasts
        In place of `reference`: a list of `Contrast`, differences of two, `Joint`, `Pairs`, `VersusRest`, or
        their text forms.
    method
        A name from `diffstate.methods.METHODS`, or an object with options, such as `VoomByGroup(dynamic=...)`.
    values
        "counts", "scalecpm", "logcounts", "vst" or "vst-deseq2". Each method has its own default.
    samples
        A sample sheet, whose columns join those of the data. A count table needs one.
    layer
        Where the counts are, if not in X: a layer's name, or "raw".
    where
        The cells to use, as {column: value or values}.
    min_cells, min_samples
        Per cell type, samples with fewer cells are left out, and then levels with fewer samples.
    filter_genes
        Whether to leave out genes with too few counts. Genes without any are always left out.
    lfc_threshold
        Test whether the absolute log2 fold change exceeds this, and not merely zero.
    robust
        Protect the empirical Bayes prior from genes with outlying variances.
    variance_groups
        The column of groups whose variances may differ. By default, the condition.
    offsets
        A column with the natural log of each sample's size, to use in place of normalisation.
    control_genes
        Genes that are known not to change, to normalise by.
    annotate
        Columns of `var` to add to the table, or True for all.
    aggregated
        Declares that each row is a whole sample, not a cell. A column `n_cells` is used if there is one.
    assume_counts
        Accept values that look normalised.
    independent_samples
        Declares that samples are unrelated even where they share a value of one of the `sample` columns.
    as_published
        Turn off the safeguards of the mixed models on cells, whose published tests are too liberal.
    n_jobs
        The number of threads. By default, all cores that the process may use.
    client
        A Dask client, or a scheduler's address. Its workers then read the files and fit the cell types.

    Returns
    -------
    Result

    Raises
    ------
    InputError
        For a mistake in the call or a damaged file, and if nothing can be tested.
    """
    condition = label(condition)
    cell_type, variance_groups, offsets = (
        None if n is None else label(n) for n in (cell_type, variance_groups, offsets)
    )
    controls = None if control_genes is None else [label(gene) for gene in as_list(control_genes)]
    formula = Formula.of_columns([condition]) if design is None else parse_formula(design)
    options = Options(
        find_method(method, bool(formula.random)),
        min_cells,
        min_samples,
        filter_genes,
        lfc_threshold,
        robust,
        variance_groups,
        offsets,
        controls,
        as_published,
    )
    options.check_formula(formula)
    dataset = as_dataset(data, samples)
    with threads(n_jobs), cluster.using(client), open_source(dataset, layer) as source:
        identifying = sample_columns(source, sample)
        if cell_type == condition:
            donors = [column for column in identifying if column != condition]
            formula = Formula.of_columns(donors, [condition]) if design is None and donors else formula
            identifying, cell_type = [*donors, condition], None
        units = find_units(source, identifying, cell_type, aggregated=aggregated, where=where, labelled=[condition])
        stat, values = options.choose_statistic(values, units, layer)
        study = plan_study(units, formula, condition, reference, contrasts, options, independent_samples)
        if sample is None and not (cell_type or formula.random or independent_samples):
            check_table_rows(units, condition, formula.columns)
        annotation = _check_genes(source, layer, controls, annotate, study.notes)
        check_table_size(
            len(units.cell_type_names),
            len(study.design.comparisons),
            len(source.var(source.choose_layer(layer) == RAW)),
        )
        named = [*identifying, cell_type, *formula.columns, variance_groups, offsets]
        columns = [name for name in named if name and source.spelling(name)]
        summed = "counts" if options.on_cells else values
        pseudobulk = summarise(units, columns, stat=stat, values=summed, layer=layer, assume_counts=assume_counts)
        cell_types = fit_cell_types(study, pseudobulk, options, values)
    pseudobulk = replace(pseudobulk, origin=None)
    settings = {
        "data": str(dataset),
        **dataset.tables(),
        "sample": identifying,
        "cell_type": cell_type,
        "condition": condition,
        "reference": reference,
        "design": str(formula),
        "contrasts": [comparison.name for comparison in study.design.comparisons],
        **asdict(options),
        "method": options.method.name,
        "method_options": asdict(options.method),
        "stat": None if options.on_cells else stat,
        "values": values,
        "layer": layer,
        "where": where,
        "aggregated": units.aggregated,
        "assume_counts": assume_counts,
        "independent_samples": independent_samples,
    }
    study.notes.extend(caveats(options.method, as_published))
    if values == "vst":
        study.notes.append("With values='vst', log2fc is a difference of mean residuals, not a fold change.")
    fitted = [result.fitted for result in cell_types if result.fitted]
    record = RunRecord(
        settings=plain(settings),
        readings=study.readings(),
        samples_used=[(r.name, len(r.fitted.units) if r.fitted else 0) for r in cell_types],
        notes=[
            *source.notes,
            *study.notes,
            *(f"{result.name}: {note}." for result in cell_types for note in result.notes),
        ],
        versions=installed_versions(),
        model=plain({"formula": str(study.design.formula), "comparisons": map(asdict, study.design.comparisons)}),
    )
    earlier = [Exclusion(kind, own, [name], reason) for kind, own, name, reason in pseudobulk.provenance.excluded]
    excluded = exclusion_table([*earlier, *(exclusion for result in cell_types for exclusion in result.excluded)])
    counts = pseudobulk.statistic if stat == "sum" else pseudobulk.counts
    table = result_table(cell_types, pseudobulk.var, annotation, ambient_sources(cell_types, units, pseudobulk.counts))
    design_table = variable_table(study.design.variables).set_axis(study.eligible)
    return Result(table, excluded, record, pseudobulk.to_anndata, partial(diagnose, fitted, counts, design_table))


def _check_genes(
    source: Source, layer: str | None, controls: list[str] | None, annotate: Any, notes: list[str]
) -> list[str]:
    """Check what was asked of the genes, and return the columns of `var` to add."""
    var = source.var(source.choose_layer(layer) == RAW)
    if not var.index.is_unique:
        notes.append(f"{count(var.index.duplicated().sum(), 'repeated gene name')} got a suffix such as '-1'.")
    if controls is not None and (not controls or (absent := sorted(set(controls) - set(var.index)))):
        problem = f"The control genes {listing(absent)} are not in the data" if controls else "`control_genes` is empty"
        raise InputError(f"{problem}, whose genes have names like {listing(var.index[:3])}.")
    known = [label(name) for name in var.columns]
    wanted = (known if annotate else []) if isinstance(annotate, bool) else [label(n) for n in as_list(annotate)]
    for name in set(wanted) - set(known):
        raise unknown("var column", name, known)
    return wanted
