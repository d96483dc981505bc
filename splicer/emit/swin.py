"""A template's one generated source: its sizes, parameter block, packing and exports, round splicer/include/swin."""

from splicer.plan import exports
from splicer.plan.swin.matching import PARAMETERS
from splicer.plan.swin.packing import REPEATED, packing_of
from splicer.recipe.template import TemplateSpec
from splicer.support.gpus import Gpu
from splicer.support.templates import render

WAVES = 4
_PREP_BLOCKS = 48  # a thread for each element of an attention bias


def template_exports(template: TemplateSpec) -> dict[str, int]:
    exported = {exports.BLOCK_Z: WAVES, exports.PREP_BLOCKS: _PREP_BLOCKS}
    if template.packs_once:
        exported[exports.PREP_KEY_OFFSET] = PARAMETERS[template.name]["weights"].offset
    return exported


def template_source(template: TemplateSpec, entry: str, gpu: Gpu) -> str:
    block = PARAMETERS[template.name]
    ends = [0, *(field.end for field in block.fields)]
    return render(
        "hip/swin_kernel.hip.j2",
        template=template,
        gpu=gpu,
        block=block,
        gaps=[field.offset - end for field, end in zip(block.fields, ends, strict=False)] + [block.size - ends[-1]],
        packing=packing_of(template, gpu),
        repeated=REPEATED,
        exports=template_exports(template),
        symbols={"kernel": entry, "prep": exports.prep_name(entry), "weights": exports.weights_name(entry)},
        waves=WAVES,
        prep_blocks=_PREP_BLOCKS,
        prep_threads=exports.PREP_THREADS,
    )


def template_assumptions(template: TemplateSpec) -> tuple[str, ...]:
    stated = ["the runtime runs the prep kernel first, and launches the kernel with the block that it exports"]
    if template.packs_once:
        stated += ["with PACK_ONCE, the weights at an address never change; if they do, the old ones are used"]
    return tuple(stated)
