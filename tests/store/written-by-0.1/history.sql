BEGIN TRANSACTION;
CREATE TABLE bursts (
    run INTEGER, time REAL, detail TEXT NOT NULL, report TEXT NOT NULL,
    tests TEXT NOT NULL,               -- JSON: the numbers of those that it hit
    PRIMARY KEY (run, time)
);
CREATE TABLE messages (test INTEGER, run INTEGER, text TEXT NOT NULL, PRIMARY KEY (test, run)) WITHOUT ROWID;
INSERT INTO "messages" VALUES(1,1,'exited with status 3 without finishing');
INSERT INTO "messages" VALUES(2,1,'assert 1 == 2');
CREATE TABLE numbering (tests INTEGER NOT NULL);
INSERT INTO "numbering" VALUES(6);
CREATE TABLE outcomes (block INTEGER, run INTEGER, flags BLOB NOT NULL, PRIMARY KEY (block, run)) WITHOUT ROWID;
INSERT INTO "outcomes" VALUES(0,1,X'010902010401');
CREATE TABLE runs (
    number INTEGER PRIMARY KEY,
    fingerprint TEXT NOT NULL UNIQUE,  -- of the content and the context together
    context TEXT NOT NULL,             -- the commit, attempt and labels as they were given
    origin TEXT,
    kind TEXT NOT NULL,                -- local, summary, junit, log or github
    source TEXT NOT NULL,
    time REAL NOT NULL,
    revision TEXT,                     -- a commit, or COMMIT+DIGEST for an edited checkout
    attempt INTEGER NOT NULL,
    labels TEXT NOT NULL,              -- JSON
    conditions TEXT NOT NULL,          -- JSON
    unnamed_passes INTEGER NOT NULL
);
INSERT INTO "runs" VALUES(1,'local run 20261230-054456-354-eab4','[null,1,[]]','2026-12-30T05:44:56.365389+00:00','local','local run 20261230-054456-354-eab4',1.79860949635403490065e+09,'+c12d627b2e481cf9',1,'{}','{"cpus":"2","mode":"parallel","python":"3.11"}',0);
CREATE TABLE skips (test INTEGER PRIMARY KEY, reason TEXT NOT NULL);
INSERT INTO "skips" VALUES(4,'no device');
CREATE TABLE swept (address TEXT PRIMARY KEY, gave_results INTEGER NOT NULL) WITHOUT ROWID
;
CREATE TABLE tests (key TEXT PRIMARY KEY, number INTEGER NOT NULL, id TEXT) WITHOUT ROWID;
INSERT INTO "tests" VALUES('build',0,'build');
INSERT INTO "tests" VALUES('test_a::test_dies_once',1,'test_a.py::test_dies_once');
INSERT INTO "tests" VALUES('test_a::test_fails',2,'test_a.py::test_fails');
INSERT INTO "tests" VALUES('test_a::test_leaks',3,'test_a.py::test_leaks');
INSERT INTO "tests" VALUES('test_a::test_skips',4,'test_a.py::test_skips');
INSERT INTO "tests" VALUES('test_a::test_slow',5,'test_a.py::test_slow');
CREATE INDEX runs_by_origin ON runs (origin) WHERE origin IS NOT NULL;
COMMIT;
PRAGMA user_version = 1;
PRAGMA application_id = 1886544756;
