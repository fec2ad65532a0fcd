-- From format 2. Each stored image becomes an arrival with the same id, which reviews and
-- outcomes cite. `scores_from_format_2` and `folded` come from upgrading.py.

CREATE TEMP TABLE old_exams AS SELECT * FROM exams;
CREATE TEMP TABLE old_images AS SELECT * FROM images;
CREATE TEMP TABLE old_arrivals AS SELECT * FROM arrivals;
CREATE TEMP TABLE old_revisions AS SELECT * FROM revisions;
CREATE TEMP TABLE old_results AS SELECT * FROM results;
CREATE TEMP TABLE old_deliveries AS SELECT * FROM deliveries;
CREATE TEMP TABLE old_reviews AS SELECT * FROM reviews;
CREATE TEMP TABLE old_pulls AS SELECT * FROM pulls;
CREATE INDEX temp.old_images_by_exam ON old_images (exam_id);
DROP TABLE deliveries;
DROP TABLE results;
DROP TABLE revisions;
DROP TABLE reviews;
DROP TABLE arrivals;
DROP TABLE images;
DROP TABLE pulls;
DROP TABLE exams;

CREATE TABLE channels (
    id TEXT PRIMARY KEY,
    route TEXT NOT NULL,
    opened_at REAL NOT NULL,
    ae_title TEXT NOT NULL,
    address TEXT NOT NULL,
    study_uid TEXT NOT NULL,
    silent INTEGER NOT NULL,
    clean INTEGER
) STRICT;
CREATE INDEX open_channels ON channels (route) WHERE clean IS NULL;
CREATE INDEX channels_by_study ON channels (study_uid) WHERE study_uid != '';
CREATE TRIGGER a_channel_ends_once BEFORE UPDATE OF clean ON channels WHEN old.clean IS NOT NULL
BEGIN SELECT raise(ABORT, 'a channel ends once'); END;
CREATE TABLE users (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    role TEXT NOT NULL,
    password_hash TEXT NOT NULL
) STRICT;
CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    user_id TEXT NOT NULL REFERENCES users ON DELETE CASCADE,
    active_at REAL NOT NULL
) STRICT;
CREATE TABLE arrivals (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    channel TEXT NOT NULL REFERENCES channels,
    begun_at REAL NOT NULL,
    spool TEXT UNIQUE,
    sop_uid TEXT NOT NULL,
    header TEXT NOT NULL,
    outcome TEXT,
    exam_id TEXT REFERENCES exams ON DELETE CASCADE,
    placed INTEGER NOT NULL DEFAULT 0,
    details TEXT NOT NULL DEFAULT '{}',
    content TEXT,
    fingerprint BLOB NOT NULL DEFAULT x'',
    pull TEXT REFERENCES channels ON DELETE SET NULL
) STRICT;
CREATE INDEX arrivals_by_exam ON arrivals (exam_id);
CREATE INDEX arrivals_by_channel ON arrivals (channel, placed);
CREATE INDEX arrivals_by_uid ON arrivals (sop_uid);
CREATE INDEX arrivals_by_content ON arrivals (content);
CREATE INDEX arrivals_by_time ON arrivals (placed, begun_at);
CREATE INDEX arrivals_by_pull ON arrivals (pull) WHERE pull IS NOT NULL;
CREATE INDEX arrivals_on_their_way ON arrivals (channel) WHERE outcome IS NULL;
CREATE TRIGGER an_arrival_ends_once BEFORE UPDATE OF outcome ON arrivals WHEN old.outcome IS NOT NULL
BEGIN SELECT raise(ABORT, 'an arrival ends once'); END;
CREATE TABLE acts (
    exam_id TEXT NOT NULL REFERENCES exams ON DELETE CASCADE,
    kind TEXT NOT NULL,
    subject TEXT NOT NULL
) STRICT;
CREATE INDEX acts_by_exam ON acts (exam_id);
CREATE TABLE decodings (
    content TEXT PRIMARY KEY,
    extent TEXT NOT NULL,
    digest TEXT NOT NULL,
    left_out TEXT
) STRICT, WITHOUT ROWID;
CREATE TABLE scores (
    content TEXT NOT NULL,
    bundle TEXT NOT NULL,
    stale INTEGER NOT NULL DEFAULT 0,
    record BLOB NOT NULL,
    PRIMARY KEY (content, bundle)
) STRICT;
CREATE TABLE exams (
    id TEXT PRIMARY KEY,
    issuer TEXT NOT NULL,
    patient_id TEXT NOT NULL,
    study_uid TEXT NOT NULL,
    details TEXT NOT NULL DEFAULT '{}',
    search TEXT NOT NULL DEFAULT '',
    state TEXT NOT NULL,
    changes INTEGER NOT NULL DEFAULT 0,
    received_at REAL NOT NULL,
    changed_at REAL NOT NULL DEFAULT 0,
    due_at REAL NOT NULL DEFAULT 0,
    forced INTEGER NOT NULL DEFAULT 0,
    pulled INTEGER NOT NULL DEFAULT 0,
    silent INTEGER NOT NULL DEFAULT 0,
    tries INTEGER NOT NULL DEFAULT 0,
    failure TEXT NOT NULL DEFAULT '',
    hold TEXT,
    finished_at REAL,
    bundle TEXT REFERENCES bundles,
    basis TEXT DEFAULT '',
    outcome TEXT,
    tier INTEGER,
    urgency INTEGER NOT NULL DEFAULT 0,
    numbers_used INTEGER NOT NULL DEFAULT 0,
    UNIQUE (study_uid, patient_id, issuer)
) STRICT;
CREATE INDEX open_exams ON exams (pulled, due_at) WHERE state = 'collecting';
CREATE INDEX exams_by_state ON exams (state, tier, hold);
CREATE INDEX worklist ON exams (urgency DESC, received_at DESC, search);
CREATE INDEX finished_exams ON exams (finished_at) WHERE finished_at IS NOT NULL;
CREATE TABLE revisions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    exam_id TEXT NOT NULL REFERENCES exams ON DELETE CASCADE,
    number INTEGER NOT NULL,
    bundle TEXT NOT NULL REFERENCES bundles,
    basis TEXT,
    outcome TEXT NOT NULL,
    urgency INTEGER NOT NULL,
    offered INTEGER NOT NULL DEFAULT 0,
    void INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX revisions_by_exam ON revisions (exam_id);
CREATE TABLE results (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    revision_id INTEGER NOT NULL REFERENCES revisions ON DELETE CASCADE,
    form TEXT NOT NULL,
    series_uid TEXT NOT NULL,
    sop_class TEXT NOT NULL,
    sop_uid TEXT NOT NULL,
    content TEXT UNIQUE,
    message TEXT
) STRICT;
CREATE INDEX results_by_revision ON results (revision_id);
CREATE INDEX results_by_uid ON results (sop_uid);
CREATE TABLE deliveries (
    result_id INTEGER NOT NULL REFERENCES results ON DELETE CASCADE,
    destination TEXT NOT NULL,
    state TEXT NOT NULL DEFAULT 'waiting',
    queued_at REAL NOT NULL,
    next_at REAL NOT NULL DEFAULT 0,
    tries INTEGER NOT NULL DEFAULT 0,
    reason TEXT NOT NULL DEFAULT '',
    transactions TEXT NOT NULL DEFAULT '',
    PRIMARY KEY (result_id, destination)
) STRICT;
CREATE INDEX outbox ON deliveries (destination, result_id)
    WHERE state NOT IN ('delivered', 'dropped');
CREATE TABLE trials (
    exam_id TEXT NOT NULL REFERENCES exams ON DELETE CASCADE,
    bundle TEXT NOT NULL REFERENCES bundles,
    basis TEXT,
    outcome TEXT,
    PRIMARY KEY (exam_id, bundle)
) STRICT;
CREATE TABLE alerts (
    exam_id TEXT PRIMARY KEY REFERENCES exams ON DELETE CASCADE,
    subjects TEXT NOT NULL,
    raised_at REAL NOT NULL,
    next_at REAL,
    rounds INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX open_alerts ON alerts (next_at) WHERE next_at IS NOT NULL;
CREATE TABLE reviews (
    exam_id TEXT NOT NULL REFERENCES exams ON DELETE CASCADE,
    eye TEXT NOT NULL,
    side TEXT NOT NULL,
    findings TEXT NOT NULL,
    agrees INTEGER NOT NULL,
    last_image INTEGER NOT NULL,
    PRIMARY KEY (exam_id, eye)
) STRICT;
CREATE TABLE clinic_reports (
    exam_id TEXT NOT NULL REFERENCES exams ON DELETE CASCADE,
    source TEXT NOT NULL,
    text TEXT NOT NULL,
    received_at REAL NOT NULL,
    PRIMARY KEY (exam_id, source)
) STRICT;

-- An exam that was set aside is tried again, since an earlier result of it may no longer stand.
INSERT INTO exams (id, issuer, patient_id, study_uid, details, search, state, received_at, forced,
                   pulled, hold, finished_at, bundle, basis, outcome, tier, urgency)
SELECT id, issuer, patient_id, study_uid, details, search,
       iif(state = 'set aside', 'collecting', state), received_at, forced, pulled,
       iif(held, 'another patient has the same study UID', NULL), finished_at, bundle, NULL,
       outcome, tier, urgency
FROM old_exams;

INSERT INTO channels
SELECT 'pull-' || rowid, 'pull', 0, '', '', study_uid, 0, done = 1 FROM old_pulls;

-- An image listed every association that brought it. Each id is 32 characters.
INSERT OR IGNORE INTO channels
SELECT substr(association, 1, 32), 'association', received_at, sender, '', '', 0, 1 FROM old_images;

INSERT INTO arrivals (id, channel, begun_at, sop_uid, header, outcome, exam_id, placed, details,
                      content)
SELECT image.id, iif(study_uid = '', issuer, substr(image.association, 1, 32)), image.received_at,
       sop_uid, header, iif(left_out IS 'refused', 'refused', 'received'), exam_id,
       study_uid != '', iif(study_uid = '', '{}', details),
       iif(left_out IS 'refused', NULL, coalesce(replace(file, '.dcm', ''), 'deleted-' || image.id))
FROM old_images AS image JOIN old_exams ON old_exams.id = exam_id;

INSERT INTO decodings
SELECT arrivals.content,
       CASE WHEN left_out = 'other_object' THEN 'no scan'
            WHEN left_out = 'partly_read' THEN 'part'
            WHEN left_out IN ('unreadable', 'too_large', 'gone') THEN 'nothing'
            -- Its digest is of another kind, so let a copy that is sent again take its place.
            WHEN file IS NULL AND old_exams.tier = 1 THEN 'nothing'
            ELSE 'whole' END,
       iif(left_out IS 'partly_read' OR file IS NULL, '', digest), left_out
FROM arrivals JOIN old_images AS image USING (id) JOIN old_exams ON old_exams.id = image.exam_id
WHERE placed AND arrivals.outcome = 'received' AND (image.bundle IS NOT NULL OR NOT is_scan);

-- These scores rest on a few frames of each clip, so an exam that is reopened is scored again.
INSERT INTO scores
SELECT arrivals.content, coalesce(image.bundle, old_exams.bundle), 1,
       scores_from_format_2(frames, left_out, detail)
FROM arrivals JOIN old_images AS image USING (id) JOIN old_exams ON old_exams.id = image.exam_id
WHERE arrivals.content IN (SELECT content FROM decodings)
AND coalesce(image.bundle, old_exams.bundle) IS NOT NULL;

-- An exam that had only repeats beside an unplaced object gets one again, and so keeps its doubt.
INSERT INTO arrivals (channel, begun_at, sop_uid, header, outcome, exam_id, placed, details, content)
SELECT beside.association, begun_at, sop_uid, header, outcome, exam_id, placed, details, content
FROM old_arrivals AS beside JOIN arrivals USING (exam_id)
WHERE beside.association IN (SELECT channel FROM arrivals WHERE NOT placed)
AND arrivals.id = (SELECT max(id) FROM arrivals WHERE exam_id = beside.exam_id AND placed)
AND NOT EXISTS (
    SELECT 1 FROM arrivals WHERE exam_id = beside.exam_id AND channel = beside.association);

INSERT INTO acts
SELECT id, 'release', (SELECT coalesce(max(id), 0) FROM arrivals) FROM old_exams
WHERE NOT held AND id IN (SELECT exam_id FROM audit WHERE action = 'release');

INSERT INTO revisions (exam_id, number, bundle, outcome, urgency, offered)
SELECT exam_id, number, old.bundle, old.outcome, max(urgency, 4 * coalesce(tier, 1)), 1
FROM old_revisions AS old JOIN exams ON exams.id = exam_id ORDER BY exam_id, number;

INSERT INTO results
SELECT result.id, revisions.id, form, series_uid, sop_class, sop_uid, replace(file, '.dcm', ''), NULL
FROM old_results AS result
JOIN revisions ON (revisions.exam_id, number) = (result.exam_id, revision);

INSERT INTO deliveries
SELECT result_id, destination, state, queued_at, next_at, tries, reason, coalesce(transaction_uid, '')
FROM old_deliveries;
UPDATE deliveries SET state = 'dropped' WHERE state != 'delivered' AND result_id IN (
    SELECT results.id FROM results JOIN revisions ON revisions.id = revision_id
    WHERE number < (SELECT max(number) FROM revisions AS later WHERE exam_id = revisions.exam_id));

INSERT INTO reviews SELECT * FROM old_reviews;

-- No later arrival may take an id that a review or an outcome cites.
UPDATE sqlite_sequence SET seq = max(seq, (SELECT coalesce(max(last_image), 0) FROM reviews))
WHERE name = 'arrivals';

UPDATE exams SET search = folded(search);

DROP TABLE old_exams;
DROP TABLE old_images;
DROP TABLE old_arrivals;
DROP TABLE old_revisions;
DROP TABLE old_results;
DROP TABLE old_deliveries;
DROP TABLE old_reviews;
DROP TABLE old_pulls;
