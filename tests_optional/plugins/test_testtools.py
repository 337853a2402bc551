"""testtools runs a test's phases in its own way, under `proctor unittest` too."""


def test_a_timeout_runs_the_cleanups_and_the_next_test(project_with):
    project = project_with("project").write({"test_a.py": """
        import os, testtools, time
        class A(testtools.TestCase):
            def test_1_hangs(self):
                self.addCleanup(os.mkdir, "cleaned")
                time.sleep(100)
            def test_2_follows(self): self.assertTrue(os.path.exists("cleaned"))
    """})  # fmt: skip
    result = project.run("--timeout", "1", command="unittest").expect(1)
    assert list(result.verdicts.values()) == ["timeout", "passed"]
    assert result.incidents()[0]["phase"] == "call"
