# SPDX-License-Identifier: MIT
"""This module changes a setting of the whole process, which is why each module gets a process of its own."""

import unittest

import allsum
import torch

torch.set_default_dtype(torch.float16)


class HalfPrecisionDefault(unittest.TestCase):
    def test_total_does_not_overflow(self):
        self.assertEqual(allsum.total([60_000.0, 60_000.0]), 120_000)
