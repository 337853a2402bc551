# SPDX-License-Identifier: MIT
import unittest

import allsum


class Total(unittest.TestCase):
    def test_nothing_sums_to_zero(self):
        self.assertEqual(allsum.total([]), 0)

    def test_agrees_with_the_reference(self):
        values = [1 / number for number in range(1, 100_001)]
        self.assertAlmostEqual(allsum.total(values), allsum.reference_total(values), places=9)

    def test_reference_keeps_what_rounding_loses(self):
        self.assertEqual(allsum.reference_total([1e100, 1, -1e100]), 1)
