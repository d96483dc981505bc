"""Prints RADV's statistics and listing of one shader, as JSON. `radv.py` runs this under Mesa's loader.

    radv_compile.py SHADER.spv IMAGES [fp8]

IMAGES has a letter for each image binding: `t` for a texture and `s` for a storage image.
"""

import json
import sys
from contextlib import ExitStack
from pathlib import Path

import vulkan as vk

from splicer.vulkan.driver import FP8, MATRICES, StagePipeline, VulkanDevice

CAPTURE_STATISTICS_AND_CODE = 0x40 | 0x80


def describe(device, pipeline):
    executable = vk.VkPipelineExecutableInfoKHR(pipeline=pipeline.handle)
    of_it = (device.handle, vk.ffi.addressof(executable))
    statistics = device.listed("vkGetPipelineExecutableStatisticsKHR", "VkPipelineExecutableStatisticKHR", *of_it)
    described = {vk.ffi.string(each.name).decode(): each.value.u64 for each in statistics}

    function = "vkGetPipelineExecutableInternalRepresentationsKHR"
    forms = device.listed(function, "VkPipelineExecutableInternalRepresentationKHR", *of_it)
    texts = [vk.ffi.new("char[]", form.dataSize) for form in forms]
    for form, text in zip(forms, texts, strict=True):
        form.pData = text
    device.function(function)(*of_it, vk.ffi.new("uint32_t *", len(forms)), forms)
    for form, text in zip(forms, texts, strict=True):
        described[vk.ffi.string(form.name).decode()] = vk.ffi.string(text).decode()
    return described


def main(path, images, fp8=None):
    with ExitStack() as cleanup:
        device = VulkanDevice(cleanup)
        extensions = [MATRICES, "VK_KHR_pipeline_executable_properties", *([FP8] if fp8 else [])]
        device.open(extensions, vk.VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR(pipelineExecutableInfo=True))
        are_storage = [letter == "s" for letter in images]
        pipeline = StagePipeline(device, Path(path).read_bytes(), are_storage, CAPTURE_STATISTICS_AND_CODE)
        print(json.dumps(describe(device, pipeline)))


if __name__ == "__main__":
    main(*sys.argv[1:])
