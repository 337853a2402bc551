-- A history as the first release wrote it. Every later release must read it; never change this file.
PRAGMA application_id = 1886544756;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE bursts (
    run INTEGER, time REAL, detail TEXT NOT NULL, report TEXT NOT NULL,
    tests TEXT NOT NULL,
    PRIMARY KEY (run, time)
);
CREATE TABLE messages (test INTEGER, run INTEGER, text TEXT NOT NULL, PRIMARY KEY (test, run)) WITHOUT ROWID;
INSERT INTO "messages" VALUES(0,1,'boom');
CREATE TABLE numbering (tests INTEGER NOT NULL);
INSERT INTO "numbering" VALUES(2);
CREATE TABLE outcomes (block INTEGER, run INTEGER, flags BLOB NOT NULL, PRIMARY KEY (block, run)) WITHOUT ROWID;
INSERT INTO "outcomes" VALUES(0,1,X'0904');
CREATE TABLE runs (
    number INTEGER PRIMARY KEY,
    fingerprint TEXT NOT NULL UNIQUE,
    context TEXT NOT NULL,
    origin TEXT,
    kind TEXT NOT NULL,
    source TEXT NOT NULL,
    time REAL NOT NULL,
    revision TEXT,
    attempt INTEGER NOT NULL,
    labels TEXT NOT NULL,
    conditions TEXT NOT NULL,
    unnamed_passes INTEGER NOT NULL
);
INSERT INTO "runs" VALUES(1,'d7dd3915bd25f5979fa63752454460f630adba1d695bcb9743e3a72aef9d589e','["abc",1,[["os","linux"]]]',NULL,'junit','a.xml',1767225600.0,'abc',1,'{"os":"linux"}','{}',0);
CREATE TABLE skips (test INTEGER PRIMARY KEY, reason TEXT NOT NULL);
INSERT INTO "skips" VALUES(1,'no GPU');
CREATE TABLE swept (address TEXT PRIMARY KEY, gave_results INTEGER NOT NULL) WITHOUT ROWID
;
CREATE TABLE tests (key TEXT PRIMARY KEY, number INTEGER NOT NULL, id TEXT) WITHOUT ROWID;
INSERT INTO "tests" VALUES('test_a::test_b',0,NULL);
INSERT INTO "tests" VALUES('test_a::test_c',1,NULL);
CREATE INDEX runs_by_origin ON runs (origin) WHERE origin IS NOT NULL;
COMMIT;
