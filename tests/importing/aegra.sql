-- Written by Aegra 0.11.0, serving imported_graphs.py without credentials, and dumped with
-- pg_dump --no-owner --inserts -t thread -t assistant -t alembic_version -t 'checkpoint*' -t 'store*'
-- Its client made the threads `paused`, `noted` and `empty`, and put one item in ["memories"].
CREATE TABLE public.alembic_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.assistant (
    assistant_id text DEFAULT (gen_random_uuid())::text NOT NULL,
    name text NOT NULL,
    description text,
    graph_id text NOT NULL,
    config jsonb DEFAULT '{}'::jsonb NOT NULL,
    user_id text NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    updated_at timestamp with time zone DEFAULT now() NOT NULL,
    context jsonb DEFAULT '{}'::jsonb NOT NULL,
    version integer DEFAULT 1 NOT NULL,
    metadata jsonb DEFAULT '{}'::jsonb NOT NULL
);
CREATE TABLE public.checkpoint_blobs (
    thread_id text NOT NULL,
    checkpoint_ns text DEFAULT ''::text NOT NULL,
    channel text NOT NULL,
    version text NOT NULL,
    type text NOT NULL,
    blob bytea
);
CREATE TABLE public.checkpoint_migrations (
    v integer NOT NULL
);
CREATE TABLE public.checkpoint_writes (
    thread_id text NOT NULL,
    checkpoint_ns text DEFAULT ''::text NOT NULL,
    checkpoint_id text NOT NULL,
    task_id text NOT NULL,
    idx integer NOT NULL,
    channel text NOT NULL,
    type text,
    blob bytea NOT NULL,
    task_path text DEFAULT ''::text NOT NULL
);
CREATE TABLE public.checkpoints (
    thread_id text NOT NULL,
    checkpoint_ns text DEFAULT ''::text NOT NULL,
    checkpoint_id text NOT NULL,
    parent_checkpoint_id text,
    type text,
    checkpoint jsonb NOT NULL,
    metadata jsonb DEFAULT '{}'::jsonb NOT NULL
);
CREATE TABLE public.store (
    prefix text NOT NULL,
    key text NOT NULL,
    value jsonb NOT NULL,
    created_at timestamp with time zone DEFAULT CURRENT_TIMESTAMP,
    updated_at timestamp with time zone DEFAULT CURRENT_TIMESTAMP,
    expires_at timestamp with time zone,
    ttl_minutes integer
);
CREATE TABLE public.store_migrations (
    v integer NOT NULL
);
CREATE TABLE public.thread (
    thread_id text NOT NULL,
    status text DEFAULT 'idle'::text NOT NULL,
    metadata_json jsonb DEFAULT '{}'::jsonb NOT NULL,
    user_id text NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    updated_at timestamp with time zone DEFAULT now() NOT NULL
);
INSERT INTO public.alembic_version VALUES ('a3f7c1d9e2b4');
INSERT INTO public.assistant VALUES ('e234584d-b7bf-527f-9d06-ba77f8f5172d', 'approval', 'Default assistant for graph ''approval''', 'approval', '{}', 'system', '2027-01-04 16:33:18.059157+00', '2027-01-04 16:33:18.059157+00', '{}', 1, '{"created_by": "system"}');
INSERT INTO public.assistant VALUES ('d5041ea1-17e3-5fca-acb5-2dd80987bcfc', 'notes', 'Default assistant for graph ''notes''', 'notes', '{}', 'system', '2027-01-04 16:33:18.059157+00', '2027-01-04 16:33:18.059157+00', '{}', 1, '{"created_by": "system"}');
INSERT INTO public.checkpoint_blobs VALUES ('paused', '', '__start__', '00000000000000000000000000000001.0.43420820466427323', 'msgpack', '\x81a36c6f6791a568656c6c6f');
INSERT INTO public.checkpoint_blobs VALUES ('paused', '', 'log', '00000000000000000000000000000002.0.19742590482900468', 'msgpack', '\x91a568656c6c6f');
INSERT INTO public.checkpoint_blobs VALUES ('paused', '', 'log', '00000000000000000000000000000003.0.38960195124328756', 'msgpack', '\x92a568656c6c6fa764726166746564');
INSERT INTO public.checkpoint_blobs VALUES ('noted', '', '__start__', '00000000000000000000000000000001.0.687329119832379', 'msgpack', '\x81a36c6f6791a26869');
INSERT INTO public.checkpoint_blobs VALUES ('noted', '', 'log', '00000000000000000000000000000002.0.8071392068581279', 'msgpack', '\x91a26869');
INSERT INTO public.checkpoint_blobs VALUES ('noted', '', 'log', '00000000000000000000000000000003.0.3764579323958218', 'msgpack', '\x92a26869a764726166746564');
INSERT INTO public.checkpoint_migrations VALUES (0);
INSERT INTO public.checkpoint_migrations VALUES (1);
INSERT INTO public.checkpoint_migrations VALUES (2);
INSERT INTO public.checkpoint_migrations VALUES (3);
INSERT INTO public.checkpoint_migrations VALUES (4);
INSERT INTO public.checkpoint_migrations VALUES (5);
INSERT INTO public.checkpoint_migrations VALUES (6);
INSERT INTO public.checkpoint_migrations VALUES (7);
INSERT INTO public.checkpoint_migrations VALUES (8);
INSERT INTO public.checkpoint_migrations VALUES (9);
INSERT INTO public.checkpoint_writes VALUES ('paused', '', '1f2085c8-c320-613e-bfff-1b19f364d14c', '57db12cb-cae9-2e3e-5611-a03b11f98cf3', 0, 'log', 'msgpack', '\x91a568656c6c6f', '~__pregel_pull, __start__');
INSERT INTO public.checkpoint_writes VALUES ('paused', '', '1f2085c8-c320-613e-bfff-1b19f364d14c', '57db12cb-cae9-2e3e-5611-a03b11f98cf3', 1, 'branch:to:draft', 'null', '\x', '~__pregel_pull, __start__');
INSERT INTO public.checkpoint_writes VALUES ('paused', '', '1f2085c8-c324-6929-8000-05f85bf347b2', '8e1d5b78-07fc-f82c-d6a8-96dea7d1bee7', 0, 'log', 'msgpack', '\x91a764726166746564', '~__pregel_pull, draft');
INSERT INTO public.checkpoint_writes VALUES ('paused', '', '1f2085c8-c324-6929-8000-05f85bf347b2', '8e1d5b78-07fc-f82c-d6a8-96dea7d1bee7', 1, 'branch:to:ask', 'null', '\x', '~__pregel_pull, draft');
INSERT INTO public.checkpoint_writes VALUES ('paused', '', '1f2085c8-c33d-6492-8001-de723dd4ed33', '794fe886-ccdd-7c35-e5c4-9cc4cc81d60d', -3, '__interrupt__', 'msgpack', '\x91c7610293af6c616e6767726170682e7479706573a9496e7465727275707483a576616c7565a853656e642069743fa26964d9206161346333336338656531633339336661396432396166393036383830323261af726573706f6e73655f736368656d61c0', '~__pregel_pull, ask');
INSERT INTO public.checkpoint_writes VALUES ('noted', '', '1f2085c8-c419-663b-8000-2432f1d7991e', 'a4fb1c93-c9fb-1348-503d-d64c10f08ee8', 0, 'log', 'msgpack', '\x91a764726166746564', '~__pregel_pull, draft');
INSERT INTO public.checkpoint_writes VALUES ('noted', '', '1f2085c8-c413-689f-bfff-90bcf5b8e4f2', 'eee077fb-6dec-3818-494b-9d9970d7ef60', 0, 'log', 'msgpack', '\x91a26869', '~__pregel_pull, __start__');
INSERT INTO public.checkpoint_writes VALUES ('noted', '', '1f2085c8-c413-689f-bfff-90bcf5b8e4f2', 'eee077fb-6dec-3818-494b-9d9970d7ef60', 1, 'branch:to:draft', 'null', '\x', '~__pregel_pull, __start__');
INSERT INTO public.checkpoints VALUES ('paused', '', '1f2085c8-c320-613e-bfff-1b19f364d14c', NULL, NULL, '{"v": 4, "id": "1f2085c8-c320-613e-bfff-1b19f364d14c", "ts": "2027-01-04T16:33:18.400740+00:00", "versions_seen": {"__input__": {}}, "channel_values": {}, "channel_versions": {"__start__": "00000000000000000000000000000001.0.43420820466427323"}, "updated_channels": ["__start__"]}', '{"step": -1, "run_id": "f2d34f7f-63d3-4069-a716-fc2cc36533d2", "source": "input", "parents": {}, "user_id": "anonymous", "user_display_name": "Anonymous User"}');
INSERT INTO public.checkpoints VALUES ('paused', '', '1f2085c8-c324-6929-8000-05f85bf347b2', '1f2085c8-c320-613e-bfff-1b19f364d14c', NULL, '{"v": 4, "id": "1f2085c8-c324-6929-8000-05f85bf347b2", "ts": "2027-01-04T16:33:18.402577+00:00", "versions_seen": {"__input__": {}, "__start__": {"__start__": "00000000000000000000000000000001.0.43420820466427323"}}, "channel_values": {"branch:to:draft": null}, "channel_versions": {"log": "00000000000000000000000000000002.0.19742590482900468", "__start__": "00000000000000000000000000000002.0.19742590482900468", "branch:to:draft": "00000000000000000000000000000002.0.19742590482900468"}, "updated_channels": ["branch:to:draft", "log"]}', '{"step": 0, "run_id": "f2d34f7f-63d3-4069-a716-fc2cc36533d2", "source": "loop", "parents": {}, "user_id": "anonymous", "user_display_name": "Anonymous User"}');
INSERT INTO public.checkpoints VALUES ('paused', '', '1f2085c8-c33d-6492-8001-de723dd4ed33', '1f2085c8-c324-6929-8000-05f85bf347b2', NULL, '{"v": 4, "id": "1f2085c8-c33d-6492-8001-de723dd4ed33", "ts": "2027-01-04T16:33:18.412704+00:00", "versions_seen": {"draft": {"branch:to:draft": "00000000000000000000000000000002.0.19742590482900468"}, "__input__": {}, "__start__": {"__start__": "00000000000000000000000000000001.0.43420820466427323"}}, "channel_values": {"branch:to:ask": null}, "channel_versions": {"log": "00000000000000000000000000000003.0.38960195124328756", "__start__": "00000000000000000000000000000002.0.19742590482900468", "branch:to:ask": "00000000000000000000000000000003.0.38960195124328756", "branch:to:draft": "00000000000000000000000000000003.0.38960195124328756"}, "updated_channels": ["branch:to:ask", "log"]}', '{"step": 1, "run_id": "f2d34f7f-63d3-4069-a716-fc2cc36533d2", "source": "loop", "parents": {}, "user_id": "anonymous", "user_display_name": "Anonymous User"}');
INSERT INTO public.checkpoints VALUES ('noted', '', '1f2085c8-c413-689f-bfff-90bcf5b8e4f2', NULL, NULL, '{"v": 4, "id": "1f2085c8-c413-689f-bfff-90bcf5b8e4f2", "ts": "2027-01-04T16:33:18.500464+00:00", "versions_seen": {"__input__": {}}, "channel_values": {}, "channel_versions": {"__start__": "00000000000000000000000000000001.0.687329119832379"}, "updated_channels": ["__start__"]}', '{"step": -1, "run_id": "dac957e6-86de-48f0-b152-8c07bec475b7", "source": "input", "parents": {}, "user_id": "anonymous", "user_display_name": "Anonymous User"}');
INSERT INTO public.checkpoints VALUES ('noted', '', '1f2085c8-c419-663b-8000-2432f1d7991e', '1f2085c8-c413-689f-bfff-90bcf5b8e4f2', NULL, '{"v": 4, "id": "1f2085c8-c419-663b-8000-2432f1d7991e", "ts": "2027-01-04T16:33:18.502852+00:00", "versions_seen": {"__input__": {}, "__start__": {"__start__": "00000000000000000000000000000001.0.687329119832379"}}, "channel_values": {"branch:to:draft": null}, "channel_versions": {"log": "00000000000000000000000000000002.0.8071392068581279", "__start__": "00000000000000000000000000000002.0.8071392068581279", "branch:to:draft": "00000000000000000000000000000002.0.8071392068581279"}, "updated_channels": ["branch:to:draft", "log"]}', '{"step": 0, "run_id": "dac957e6-86de-48f0-b152-8c07bec475b7", "source": "loop", "parents": {}, "user_id": "anonymous", "user_display_name": "Anonymous User"}');
INSERT INTO public.checkpoints VALUES ('noted', '', '1f2085c8-c426-6a32-8001-b38baf519632', '1f2085c8-c419-663b-8000-2432f1d7991e', NULL, '{"v": 4, "id": "1f2085c8-c426-6a32-8001-b38baf519632", "ts": "2027-01-04T16:33:18.508284+00:00", "versions_seen": {"draft": {"branch:to:draft": "00000000000000000000000000000002.0.8071392068581279"}, "__input__": {}, "__start__": {"__start__": "00000000000000000000000000000001.0.687329119832379"}}, "channel_values": {}, "channel_versions": {"log": "00000000000000000000000000000003.0.3764579323958218", "__start__": "00000000000000000000000000000002.0.8071392068581279", "branch:to:draft": "00000000000000000000000000000003.0.3764579323958218"}, "updated_channels": ["log"]}', '{"step": 1, "run_id": "dac957e6-86de-48f0-b152-8c07bec475b7", "source": "loop", "parents": {}, "user_id": "anonymous", "user_display_name": "Anonymous User"}');
INSERT INTO public.store VALUES ('users.anonymous.memories', 'drink', '{"likes": "tea"}', '2027-01-04 16:33:18.54998+00', '2027-01-04 16:33:18.54998+00', NULL, NULL);
INSERT INTO public.store_migrations VALUES (0);
INSERT INTO public.store_migrations VALUES (1);
INSERT INTO public.store_migrations VALUES (2);
INSERT INTO public.store_migrations VALUES (3);
INSERT INTO public.thread VALUES ('empty', 'idle', '{"owner": "anonymous", "topic": "none", "graph_id": null, "thread_name": "", "assistant_id": null}', 'anonymous', '2027-01-04 16:33:18.315882+00', '2027-01-04 16:33:18.315882+00');
INSERT INTO public.thread VALUES ('paused', 'interrupted', '{"owner": "anonymous", "topic": "refund", "graph_id": "approval", "thread_name": "", "assistant_id": "e234584d-b7bf-527f-9d06-ba77f8f5172d"}', 'anonymous', '2027-01-04 16:33:18.277986+00', '2027-01-04 16:33:18.437062+00');
INSERT INTO public.thread VALUES ('noted', 'idle', '{"owner": "anonymous", "topic": "memo", "graph_id": "notes", "thread_name": "", "assistant_id": "d5041ea1-17e3-5fca-acb5-2dd80987bcfc"}', 'anonymous', '2027-01-04 16:33:18.29781+00', '2027-01-04 16:33:18.524004+00');
ALTER TABLE ONLY public.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.assistant
    ADD CONSTRAINT assistant_pkey PRIMARY KEY (assistant_id);
ALTER TABLE ONLY public.checkpoint_blobs
    ADD CONSTRAINT checkpoint_blobs_pkey PRIMARY KEY (thread_id, checkpoint_ns, channel, version);
ALTER TABLE ONLY public.checkpoint_migrations
    ADD CONSTRAINT checkpoint_migrations_pkey PRIMARY KEY (v);
ALTER TABLE ONLY public.checkpoint_writes
    ADD CONSTRAINT checkpoint_writes_pkey PRIMARY KEY (thread_id, checkpoint_ns, checkpoint_id, task_id, idx);
ALTER TABLE ONLY public.checkpoints
    ADD CONSTRAINT checkpoints_pkey PRIMARY KEY (thread_id, checkpoint_ns, checkpoint_id);
ALTER TABLE ONLY public.store_migrations
    ADD CONSTRAINT store_migrations_pkey PRIMARY KEY (v);
ALTER TABLE ONLY public.store
    ADD CONSTRAINT store_pkey PRIMARY KEY (prefix, key);
ALTER TABLE ONLY public.thread
    ADD CONSTRAINT thread_pkey PRIMARY KEY (thread_id);
CREATE INDEX checkpoint_blobs_thread_id_idx ON public.checkpoint_blobs USING btree (thread_id);
CREATE INDEX checkpoint_writes_thread_id_idx ON public.checkpoint_writes USING btree (thread_id);
CREATE INDEX checkpoints_thread_id_idx ON public.checkpoints USING btree (thread_id);
CREATE INDEX idx_assistant_metadata_gin ON public.assistant USING gin (metadata jsonb_path_ops);
CREATE INDEX idx_assistant_user ON public.assistant USING btree (user_id);
CREATE UNIQUE INDEX idx_assistant_user_assistant ON public.assistant USING btree (user_id, assistant_id);
CREATE UNIQUE INDEX idx_assistant_user_graph_config ON public.assistant USING btree (user_id, graph_id, md5((config)::text));
CREATE INDEX idx_store_expires_at ON public.store USING btree (expires_at) WHERE (expires_at IS NOT NULL);
CREATE INDEX idx_thread_metadata_gin ON public.thread USING gin (metadata_json jsonb_path_ops);
CREATE INDEX idx_thread_user ON public.thread USING btree (user_id);
CREATE INDEX store_prefix_idx ON public.store USING btree (prefix text_pattern_ops);
