# Safeguards, and how to take each one out: in `file`, the text `old` becomes `new`.
# `test` must then fail by an assertion, or because the receiver has `refused` the named message.
# test_removals.py tries them all.

# The set intersection

sorting of tags:
  file: vfl/role/oprf.py
  old: order = oprf.order(self._strings)
  new: order = oprf.order(self._strings) if rows is None else np.argsort(rows)
  test: tests/privacy/test_alignment.py::test_tags_travel_sorted
  refused: tags
sorting of matches:
  file: vfl/role/alignment.py
  old: np.sort(positions[kept])
  new: positions[kept]
  test: tests/privacy/test_alignment.py::test_matches_travel_sorted
  refused: matches
a new salt:
  file: vfl/role/oprf.py
  old: secrets.token_bytes(oprf.SALT_BYTES)
  new: bytes(oprf.SALT_BYTES)
  test: tests/privacy/test_alignment.py::test_each_run_has_a_new_question[salt]
the guest's one-time secret:
  file: vfl/role/oprf.py
  old: "host.name: secrets.token_bytes(oprf.SEED_BYTES)"
  new: "host.name: bytes(oprf.SEED_BYTES)"
  test: tests/privacy/test_alignment.py::test_each_run_has_a_new_question[offer]
a host's one-time secret:
  file: vfl/role/oprf.py
  old: secret, bits = secrets.token_bytes(oprf.SEED_BYTES),
  new: secret, bits = bytes(oprf.SEED_BYTES),
  test: tests/privacy/test_alignment.py::test_no_word_of_a_message_comes_twice[choices]
a host's one-time bits:
  file: vfl/role/oprf.py
  old: secrets.token_bytes(oprf.TRANSFERS // 8)
  new: bytes([0x55] * 64)
  test: tests/privacy/test_alignment.py::test_a_host_draws_all_its_bits_anew
a new challenge:
  file: vfl/role/oprf.py
  old: Store(ids), secrets.token_bytes(oprf.SEED_BYTES)
  new: Store(ids), bytes(range(oprf.SEED_BYTES))
  test: tests/privacy/test_alignment.py::test_no_word_of_a_message_comes_twice[challenge]
the challenge after the whole store:
  file: vfl/role/oprf.py
  old: |
    receive(store.buckets, Store.CHECKS)
            # A guest that knew it sooner could hide a fault in its store.
            guest.send(CHALLENGE, challenge.hex())
  new: |
    guest.send(CHALLENGE, challenge.hex())
            receive(store.buckets, Store.CHECKS)
  test: tests/privacy/test_alignment.py::test_a_host_names_its_challenge_only_once_it_has_the_whole_store
the check of the guest's store:
  file: vfl/role/oprf.py
  old: oprf.accepts(keys, _added(engine.stream(expected)), proof)
  new: "True"
  test: tests/privacy/test_alignment.py::test_a_store_that_would_probe_the_hosts_bits_gets_no_tag
masks on the proof:
  file: vfl/role/oprf.py
  old: secrets.token_bytes(Store.CHECKS
  new: bytes(Store.CHECKS
  test: tests/privacy/test_alignment.py::test_a_host_that_guesses_all_ids_cannot_confirm_that_from_the_proof
other tags for a host's second file:
  file: vfl/role/alignment.py
  old: slice(TAG_BYTES, 2 * TAG_BYTES)
  new: slice(TAG_BYTES)
  test: tests/privacy/test_alignment.py::test_the_tags_do_not_show_what_a_hosts_two_files_have_in_common
no formats where most ids match:
  file: vfl/role/alignment.py
  old: return self.matches < _MOST * min(self.guest_ids, self.host_ids)
  new: return True
  test: tests/vfl/role/test_intersection.py::test_formats_stay_at_home_where_most_ids_match
a secret for each host:
  file: vfl/role/oprf.py
  old: "{host.name: secrets.token_bytes(oprf.SEED_BYTES) for host in party.hosts}"
  new: "dict.fromkeys(party.job.hosts, secrets.token_bytes(oprf.SEED_BYTES))"
  test: tests/privacy/test_alignment.py::test_each_host_has_an_offer_and_masks_of_its_own
masks for each host's proof:
  file: vfl/role/oprf.py
  old: "{host.name: [*store, _masks()] for host in hosts}"
  new: "dict.fromkeys(party.job.hosts, [*store, _masks()])"
  test: tests/privacy/test_alignment.py::test_each_host_has_an_offer_and_masks_of_its_own
tags long enough:
  file: vfl/role/tags.py
  old: "_SPARE_BITS = 42"
  new: "_SPARE_BITS = 30"
  test: tests/vfl/role/test_intersection.py::test_tags_leave_a_false_match_a_chance_under_2_to_the_minus_42
no host hears another's format:
  file: vfl/role/alignment.py
  old: "if len(party.hosts) == 1 else None"
  new: ""
  test: tests/vfl/role/test_intersection.py::test_each_party_hears_why_few_ids_match_and_sees_no_id
no format of a few ids:
  file: vfl/data/id_shapes.py
  old: "_LEAST_IDS = 20"
  new: "_LEAST_IDS = 1"
  test: tests/vfl/data/test_id_shapes.py::test_a_shape_tells_of_no_single_id
no trait of a single id:
  file: vfl/data/id_shapes.py
  old: "max(_MANY * len(cells), _LEAST_WITH_A_TRAIT)"
  new: "1"
  test: tests/vfl/data/test_id_shapes.py::test_a_shape_tells_of_no_single_id

# A batch

parting from the hosts before a match is seen:
  file: vfl/run/prediction.py
  old: |
    which ids have matched.
        finish()
  new: |
    which ids have matched.
  test: tests/privacy/test_batches.py::test_a_host_does_not_hear_that_the_guest_refuses_its_matched_rows
a batch counts as lookups:
  file: vfl/role/batch.py
  old: "budget.spend(self.asked, capacity(self.asked))"
  new: "pass"
  test: tests/privacy/test_batches.py::test_each_place_of_a_batch_counts_as_a_lookup_beside_those_of_serving
each place of a store counts:
  file: vfl/role/oprf.py
  old: "return store.buckets * store.places"
  new: "return ids"
  test: tests/privacy/test_batches.py::test_each_place_of_a_batch_counts_as_a_lookup_beside_those_of_serving
no reply to a batch past the budget:
  file: vfl/role/oprf.py
  old: "    admit(ids, capacity(ids))\n"
  new: ""
  test: tests/privacy/test_batches.py::test_each_place_of_a_batch_counts_as_a_lookup_beside_those_of_serving
a batch's count is on the disk first:
  file: vfl/terms/lookups.py
  old: "        tally.sync()\n"
  new: ""
  test: tests/privacy/test_batches.py::test_a_batch_is_counted_on_the_disk_before_any_tag_leaves
one count at a time:
  file: vfl/storage.py
  old: self._set(fcntl.LOCK_EX)
  new: self._set(fcntl.LOCK_SH)
  test: tests/vfl/serving/test_tally.py::test_counts_that_begin_and_run_at_once_share_one_budget
no host hears another's count:
  file: vfl/terms/lookups.py
  old: "len(self._job.hosts) == 1"
  new: "True"
  test: tests/privacy/test_batches.py::test_a_batch_that_one_host_refuses_costs_and_tells_the_other_nothing
no key of a batch seals twice:
  file: vfl/role/batch.py
  old: "oprf.require_distinct(own.strings)"
  new: "pass"
  test: tests/privacy/test_batches.py::test_no_key_seals_two_answers
no key of a served table seals twice:
  file: vfl/serving/table.py
  old: "require_distinct(tags := own[rows, :TAG_BYTES])"
  new: "tags = own[rows, :TAG_BYTES]"
  test: tests/privacy/test_batches.py::test_no_key_seals_two_answers
sorting of a served table:
  file: vfl/serving/table.py
  old: "rows = order(own)"
  new: "rows = np.arange(len(own))"
  test: tests/privacy/test_batches.py::test_a_served_table_is_in_the_order_of_its_tags

# The masks between hosts

masks between hosts:
  file: vfl/role/sums.py
  old: scores + mask)
  new: scores)
  test: tests/privacy/test_masks.py::test_only_the_sum_of_all_hosts_is_unmasked
a mask for each row:
  file: vfl/role/sums.py
  old: '[b""], len(scores))'
  new: '[b""], 1)'
  test: tests/privacy/test_masks.py::test_only_the_sum_of_all_hosts_is_unmasked
masks on a batch's answers:
  file: vfl/role/batch.py
  old: "if own_masks is not None:"
  new: "if False:"
  test: tests/privacy/test_masks.py::test_only_the_sum_of_all_hosts_is_unmasked
a mask for each id of a batch:
  file: vfl/role/masks.py
  old: self.of(labels, summands)
  new: self.of([b""], summands)
  test: tests/privacy/test_masks.py::test_only_the_sum_of_all_hosts_is_unmasked
no scores without every host's key:
  file: vfl/role/masks.py
  old: keys.keys() == set(party.job.hosts)
  new: "True"
  test: tests/vfl/test_messages.py::test_a_message_of_the_right_type_that_makes_no_sense_names_its_sender[vflwc-bank-mask keys-<lambda>0]
new masks in each run:
  file: vfl/role/masks.py
  old: party.guest, new_secret(), {}
  new: party.guest, hashlib.sha256(party.name.encode()).hexdigest(), {}
  test: tests/privacy/test_masks.py::test_masks_are_new_in_each_run
masks that the guest cannot compute:
  file: vfl/role/masks.py
  old: _private(secret).exchange(theirs)
  new: '"".join(sorted([keys[host], keys[other]])).encode()'
  test: tests/privacy/test_masks.py::test_a_mask_comes_from_the_secret_that_two_hosts_share

# The linear protocols

rounding of the curvature:
  file: vfl/linear/losses.py
  old: power_of_two_above(max(mean, 2**-10))
  new: max(mean, 2**-10)
  test: tests/privacy/test_linear.py::test_hosts_learn_the_curvature_only_to_a_power_of_two
no bound on residuals:
  file: vfl/role/round_keys.py
  old: key.encrypt(values, bound=bound,
  new: key.encrypt(values, bound=int(abs(values).max()),
  test: tests/privacy/test_linear.py::test_residuals_tell_no_bound_of_their_own
re-randomising of HeteroLR's residuals:
  file: vfl/role/round_keys.py
  old: EncryptedArray.to_bytes, array
  new: 'lambda d, bound: d._fresh.append(__import__("os").getpid()) or d.to_bytes(bound), array'
  test: tests/vfl/test_protocols.py::test_no_ciphertext_leaves_without_randomness_of_its_own[hetero_lr]
fixed mini-batches:
  file: vfl/linear/side.py
  old: "        self.batches = list(zip(batches, matrix.batches, strict=True))\n"
  new: |2
            class Shuffled(list):
                def __iter__(self):
                    drawn = [*map(np.sort, np.array_split(np.random.permutation(len(split.train)), len(self)))]
                    anew = FeatureMatrix(split.train, features, drawn, precision, site.is_guest)
                    return zip(drawn, anew.batches, strict=True)

            self.batches = Shuffled(batches)
  test: tests/privacy/test_linear.py::test_mini_batches_are_the_same_in_every_epoch
refusal of rare labels:
  file: vfl/linear/safeguards.py
  old: if 0 < count < LEAST_EXCEPTIONS or is_sparse
  new: if is_sparse and count > 9
  test: tests/vfl/linear/test_safeguards.py::test_a_few_positives_are_refused_before_any_gradient
refusal of labels that are sparse for a host's columns:
  file: vfl/linear/safeguards.py
  old: LEAST_EXCEPTIONS or is_sparse
  new: LEAST_EXCEPTIONS
  test: tests/vfl/linear/test_safeguards.py::test_so_is_any_other_group_that_a_host_could_solve_for
dropping of columns that differ in a few rows:
  file: vfl/linear/safeguards.py
  old: matrix.drop(telling_features(x, own, matrix.width, LEAST_EXCEPTIONS))
  new: pass
  test: tests/vfl/linear/test_safeguards.py::test_a_host_drops_a_column_that_differs_from_another_in_one_row_and_says_so
rounding of a search's curvature:
  file: vfl/linear/pilot.py
  old: float(2.0 ** round(math.log2(max(number, 1e-100))))
  new: float(2.0 ** round(math.log2(max(number, 1e-100)), 3))
  test: tests/privacy/test_linear.py::test_a_search_tells_hosts_its_scales_only_to_a_power_of_two
rounding of the scale that scale_pos_weight gives the weights:
  file: vfl/linear/losses.py
  old: scale = power_of_two_above(scale)
  new: pass
  test: tests/privacy/test_linear.py::test_a_search_tells_hosts_its_scales_only_to_a_power_of_two
a coarse grid for HeteroLR's scores:
  file: vfl/linear/hetero_lr_search.py
  old: _FIRST_GRID = 1 / 4
  new: _FIRST_GRID = 1 / 256
  test: tests/privacy/test_linear.py::test_the_guest_sees_only_the_hosts_rough_sum_and_only_in_late_rounds
a new mask for HeteroLR's scores in each round:
  file: vfl/linear/hetero_lr_search.py
  old: str(self._party.meter.round).encode()
  new: b""
  test: tests/privacy/test_linear.py::test_the_guest_sees_only_the_hosts_rough_sum_and_only_in_late_rounds
refusal of small batches:
  file: vfl/linear/safeguards.py
  old: LEAST_RATIO = 8
  new: LEAST_RATIO = 0
  test: tests/vfl/linear/test_training.py::test_small_batches_are_refused_or_flagged
dropping of nearly constant columns:
  file: vfl/linear/safeguards.py
  old: LEAST_EXCEPTIONS = 10
  new: LEAST_EXCEPTIONS = 0
  test: tests/vfl/linear/test_training.py::test_a_host_drops_what_would_single_out_rows
dropping of one more category:
  file: vfl/linear/safeguards.py
  old: and own and singles_out(rest, batches)
  new: and False
  test: tests/vfl/linear/test_training.py::test_a_host_drops_what_would_single_out_rows
names of dropped columns stay at the host:
  file: vfl/linear/safeguards.py
  old: "    if dropped:\n"
  new: "    if dropped:\n        site.log.flag(str(dropped))\n"
  test: tests/privacy/test_linear.py::test_the_report_does_not_name_a_column_that_a_host_dropped

# The trees

secret order of candidates:
  file: vfl/trees/host.py
  old: &order secret_order(len(candidates))
  new: np.arange(len(candidates))
  test: tests/privacy/test_trees.py::test_candidates_come_in_no_order_of_their_thresholds
a new order for each tree:
  file: vfl/trees/host.py
  old: *order
  new: vars(candidates).setdefault("order", np.random.default_rng().permutation(len(candidates)))
  test: tests/privacy/test_trees.py::test_each_tree_has_a_new_order_of_candidates
an order that is not from the seed:
  file: vfl/trees/host.py
  old: *order
  new: party.random(9, party.meter.round).permutation(len(candidates))
  test: tests/privacy/test_trees.py::test_the_order_of_candidates_does_not_follow_from_the_seed
re-randomising of candidates:
  file: vfl/role/encrypted.py
  old: return (sums.compact(bound) if compact else sums).to_bytes(bound)
  new: return sums._fresh.append(__import__("os").getpid()) or sums.to_bytes(bound)
  test: tests/vfl/test_protocols.py::test_no_ciphertext_leaves_without_randomness_of_its_own[secureboost]
a constant bound on gradients:
  file: vfl/trees/exchange.py
  old: digit(0, rows), SCALE)
  new: digit(0, rows), int(abs(gradients.pairs).max()))
  test: tests/privacy/test_trees.py::test_the_bound_on_gradients_does_not_depend_on_them
the guest's private scale of g and h:
  file: vfl/role/digits.py
  old: units = largest / 2
  new: units = np.full(2, 4.0) / 2
  test: tests/privacy/test_trees.py::test_the_scale_of_targets_and_weights_stays_with_the_guest
a constant bound on further digits:
  file: vfl/trees/exchange.py
  old: digit(place, chunk), SCALE)
  new: digit(place, chunk), int(abs(gradients.digit(place, chunk)).max()))
  test: tests/vfl/trees/test_uneven.py::test_digits_come_and_go_beside_kept_nonces
digits that do not follow the sample:
  file: vfl/trees/booster.py
  old: if params.subsample < 1 else None
  new: if False else None
  test: tests/vfl/trees/test_uneven.py::test_the_digits_do_not_tell_whether_a_sample_has_the_heavy_row
rounding of importance shares:
  file: vfl/trees/guest.py
  old: round(share, 6)
  new: share
  test: tests/privacy/test_trees.py::test_a_host_gets_its_shares_of_the_gain_rounded
refusal of GOSS:
  file: vfl/job/schema.py
  old: label_leak()) and not self.accept_label_leakage
  new: label_leak()) and False
  test: tests/vfl/job/test_loading.py::test_a_wrong_key_is_named

# Consent

a host's consent to training:
  file: vfl/run/consent.py
  old: name in job.hosts and protocol.shows_columns
  new: name in job.hosts and False
  test: tests/privacy/test_consent.py::test_a_host_refuses_to_train_before_alignment
a host's consent to trees:
  file: vfl/trees/declaration.py
  old: shows_columns=True
  new: shows_columns=False
  test: tests/privacy/test_consent.py::test_a_host_refuses_to_go_on_from_a_model
a host's consent to VFLwC:
  file: vfl/linear/vflwc.py
  old: shows_columns=True
  new: shows_columns=False
  test: tests/privacy/test_consent.py::test_a_host_refuses_to_train_before_alignment[vflwc]
the guest's consent to shown partitions:
  file: vfl/trees/shown.py
  old: shows_labels = True
  new: shows_labels = False
  test: tests/privacy/test_consent.py::test_a_guest_refuses_shown_partitions_before_alignment
a host's consent to scoring with shown partitions:
  file: vfl/trees/shown.py
  old: shows_columns=True
  new: shows_columns=False
  test: tests/privacy/test_consent.py::test_a_host_refuses_to_score_with_trees_whatever_the_jobs_protocol
a host's consent to scoring with hidden partitions:
  file: vfl/trees/hidden.py
  old: shows_columns=True
  new: shows_columns=False
  test: tests/privacy/test_consent.py::test_a_host_refuses_to_score_with_trees_whatever_the_jobs_protocol
a host's consent to serving:
  file: vfl/serving/host/model.py
  old: if refuses_to_score(host.job, host.name, model.protocol)
  new: if False
  test: tests/privacy/test_consent.py::test_a_host_refuses_to_serve_trees_and_the_guest_hears_why
a host's consent to a guest with many columns:
  file: vfl/linear/safeguards.py
  old: "site)\n    require_column_consent("
  new: "site)\n    ("
  test: tests/privacy/test_consent.py::test_a_host_refuses_a_guest_with_too_many_columns_before_any_score
a host's early refusal of a guest with many columns:
  file: vfl/linear/hetero_lr.py
  old: host.send(FEW_ROWS_IN_FILE, are_few)
  new: host.send(FEW_ROWS_IN_FILE, False)
  test: tests/privacy/test_consent.py::test_a_host_refuses_a_file_with_too_many_columns_before_alignment
a host's consent to a remote layer:
  file: vfl/nn/host.py
  old: accept_column_leakage is not True
  new: accept_column_leakage is None
  test: tests/privacy/test_nn.py::test_a_host_serves_no_layer_without_its_consent

# The split network

rounding of the gradient's size:
  file: vfl/nn/layer.py
  old: math.ldexp(1, math.frexp(largest)[1])
  new: largest
  test: tests/privacy/test_nn.py
the key of a remote layer's fingerprint:
  file: vfl/nn/versions.py
  old: key=self._key
  new: key=b""
  test: tests/privacy/test_nn.py::test_only_the_host_can_make_the_fingerprint_of_its_weights
no gradient for the few exceptions of a remote layer's column:
  file: vfl/nn/host.py
  old: features.integers[rare] = 0
  new: pass
  test: tests/vfl/nn/test_nn.py::test_small_and_changing_batches_are_refused_and_a_rare_column_gets_no_gradient

# Keys and openings

a new key for each run:
  file: vfl/role/keys.py
  old: return secret
  new: return globals().setdefault("kept", secret)
  test: tests/privacy/test_keys.py::test_each_run_has_a_new_key
the secret key stays out of the report:
  file: vfl/role/keys.py
  old: return secret
  new: return warn(secret.to_bytes().hex()) or secret
  test: tests/privacy/test_keys.py::test_the_secret_key_is_neither_sent_nor_stored
quota of openings:
  file: vfl/role/opening.py
  old: at_most=quota
  new: at_most=None
  test: tests/privacy/test_keys.py::test_one_opening_more_than_is_due_is_refused
limit on a quota:
  file: vfl/role/opening.py
  old: quota > MAX_OPENINGS
  new: "False"
  test: tests/privacy/test_keys.py::test_a_quota_past_the_limit_is_refused
lanes count twice in a quota:
  file: crypto/fastahe/_core/opening.py
  old: count * (1 + layout.lanes)
  new: count
  test: &opening tests/fastahe/test_conformance.py::TestElGamal::test_blind_opening
a blinding cannot be pickled:
  file: crypto/fastahe/_core/opening.py
  old: raise UsageError("A blinding is secret, and stays in the process that made it.")
  new: return tuple, ((self._secrets,),)
  test: *opening
ElGamal's blinding:
  file: crypto/fastahe/_backends/curve/elgamal.py
  old: self._split(self.rerandomize(cells))
  new: self._split(cells)
  test: *opening
textbook ElGamal's blinding:
  file: crypto/fastahe/_backends/curve/textbook_elgamal.py
  old: blinded = self.rerandomize(cells)
  new: blinded = cells
  test: tests/fastahe/test_conformance.py::TestTextbookElGamal::test_blind_opening
mask of a Paillier opening:
  file: crypto/fastahe/_backends/residue/residues.py
  old: secrets.randbelow(int(self._n))
  new: "0"
  test: tests/privacy/test_paillier.py::test_the_key_holder_opens_only_uniform_masks[paillier]
full width of the mask of a phe opening:
  file: crypto/fastahe/_backends/residue/residues.py
  old: secrets.randbelow(int(self._n))
  new: secrets.randbits(128)
  test: tests/privacy/test_paillier.py::test_the_key_holder_opens_only_uniform_masks[phe]
noise of a Paillier opening:
  file: crypto/fastahe/_backends/residue/residues.py
  old: self.dump(self.rerandomize(self.add(
  new: self.dump((self.add(
  test: tests/privacy/test_paillier.py::test_an_opening_has_uniform_noise

# Exports

re-randomising of exports, with empty and one-row bins:
  file: crypto/fastahe/_core/array.py
  old: cells if fresh else self._cipher.rerandomize(cells)
  new: cells
  test: &exports tests/fastahe/test_conformance.py::TestElGamal::test_every_export_but_the_first_is_new
re-randomising of pickles:
  file: crypto/fastahe/_core/array.py
  old: (dump_public(self._scheme), self.to_bytes())
  new: (dump_public(self._scheme), self._fresh.append(os.getpid()) or self.to_bytes())
  test: *exports
only the first export is fresh:
  file: crypto/fastahe/_core/array.py
  old: owner.pop() == os.getpid()
  new: owner[0] == os.getpid()
  test: *exports
nothing is fresh in a fork:
  file: crypto/fastahe/_core/array.py
  old: owner.pop() == os.getpid()
  new: bool(owner.pop())
  test: tests/fastahe/test_elgamal.py::test_a_fork_has_working_threads_and_no_fresh_ciphertext_of_its_parent
only a declared bound is exported:
  file: crypto/fastahe/_core/array.py
  old: self.frac_bits, declared, self._divisor)
  new: self.frac_bits, declared or self._bound, self._divisor)
  test: tests/fastahe/test_conformance.py::TestElGamal::test_an_export_tells_no_derived_bound
a key for each lane of ElGamal:
  file: crypto/fastahe/_backends/curve/textbook_elgamal.py
  old: _times(r, key) for key in self._keys
  new: _times(r, self._keys[0]) for key in self._keys
  test: tests/fastahe/test_conformance.py::TestTextbookElGamal::test_every_export_but_the_first_is_new
a nonce for each lane of twisted ElGamal:
  file: crypto/fastahe/_core/side_by_side.py
  old: self._single.encrypt(values.reshape(-1, 1))
  new: self._single.add(self._single.embed(values.reshape(-1, 1)), self._single.encrypt(0 * values[:, :1]).repeat(2))
  test: &twisted tests/fastahe/test_conformance.py::TestTwistedElGamal::test_every_export_but_the_first_is_new
a nonce for each lane when re-randomising:
  file: crypto/fastahe/_core/side_by_side.py
  old: self._single.rerandomize(_split(cells).ravel())
  new: self._single.add(_split(cells).ravel(), self._single.rerandomize(self._single.zeros(len(cells))).repeat(2))
  test: *twisted
table noise never re-randomises:
  file: crypto/fastahe/_backends/residue/paillier.py
  old: self._key.uniform_noise(len(cells))
  new: self._key.new_noise(len(cells))
  test: tests/privacy/test_paillier.py::test_an_export_has_uniform_noise[paillier]
full width of Paillier's nonces:
  file: crypto/fastahe/_backends/moduli.py
  old: secrets.randbelow(int(n))
  new: secrets.randbits(256)
  test: tests/privacy/test_paillier.py::test_an_export_has_uniform_noise[paillier]
full length of the table's exponents:
  file: crypto/fastahe/_backends/residue/paillier.py
  old: len(from_integer(self.n)) + 16
  new: "32"
  test: tests/privacy/test_paillier.py::test_table_noise_has_exponents_128_bits_longer_than_the_key
re-randomising on phe:
  file: crypto/fastahe/_backends/residue/stock_phe.py
  old: be_secure=True
  new: be_secure=False
  test: tests/privacy/test_paillier.py::test_an_export_has_uniform_noise[phe]
re-randomising on Okamoto-Uchiyama:
  file: crypto/fastahe/_backends/subgroup/okamoto_uchiyama.py
  old: return self.embed(self.n)
  new: return self.embed(0)
  test: tests/fastahe/test_conformance.py::TestOu::test_every_export_but_the_first_is_new
re-randomising in raw_paillier.to_integers:
  file: crypto/fastahe/raw_paillier.py
  old: array._cipher.rerandomize(array._cells.ravel())
  new: array._cells.ravel()
  test: tests/fastahe/test_paillier.py::test_rerandomising_leaves_the_subgroup_of_the_table_noise
re-randomising in fastahe.phe on Paillier:
  file: crypto/fastahe/phe/_engines.py
  old: self._cipher.rerandomize(objects([atom.cell]))[0]
  new: atom.cell
  test: &numbers tests/fastahe/phe/test_api.py::test_an_export_holds_no_weights_and_repeats_no_randomness
re-randomising in fastahe.phe on other backends:
  file: crypto/fastahe/phe/_engines.py
  old: atom.cell if claim_fresh(atom.fresh) else self._hide(atom.cell)
  new: atom.cell
  test: *numbers
re-randomising of a float's note:
  file: crypto/fastahe/phe/_engines.py
  old: self._hide(own if atom.note is None else atom.note)
  new: own if atom.note is None else atom.note
  test: tests/fastahe/phe/test_tiny.py::test_every_export_of_a_note_is_new
a note beside every float, tiny or not:
  file: crypto/fastahe/phe/_engines.py
  old: "if atom.frac_bits:"
  new: "if atom.rest:"
  test: tests/fastahe/phe/test_tiny.py::test_nothing_in_the_clear_tells_floats_under_16_apart
no note of tiny terms beside others or a mask:
  file: crypto/fastahe/phe/_engines.py
  old: if is_known and is_tiny(constant, precision_bits())
  new: if True
  test: tests/fastahe/phe/test_tiny.py::test_the_keys_holder_cannot_tell_a_tiny_term_from_the_others_or_from_a_mask
forks of fastahe.phe share no noise:
  file: crypto/fastahe/phe/_engines.py
  old: if self._owner != os.getpid()
  new: if False
  test: tests/fastahe/phe/test_api.py::test_forks_share_no_encryption_of_zero

# Errors and files

errors are private by default:
  file: vfl/errors.py
  old: message if public is True else public or self._generic
  new: message
  test: tests/vfl/transport/test_network.py::test_a_failing_party_tells_why_but_not_its_data
faults in the data are private:
  file: vfl/errors.py
  old: InputError(str(cause))
  new: InputError(str(cause), public=True)
  test: tests/privacy/test_errors.py::test_a_fault_in_the_data_is_quoted_only_to_its_owner
internal errors are private:
  file: vfl/errors.py
  old: VFL_DEBUG=1 shows where."
  new: VFL_DEBUG=1 shows where.", public=True
  test: tests/privacy/test_errors.py::test_an_unforeseen_error_is_quoted_only_to_its_owner[bug]
paths in errors are private:
  file: vfl/errors.py
  old: rights and free space."
  new: rights and free space.", public=True
  test: tests/privacy/test_errors.py::test_an_unforeseen_error_is_quoted_only_to_its_owner[file]
mode 0600 of files:
  file: vfl/storage.py
  old: os.open(path, flags, FILE_MODE)
  new: os.open(path, flags)
  test: tests/vfl/launch/test_private.py::test_every_file_and_folder_of_a_run_is_private
mode 0700 of folders:
  file: vfl/storage.py
  old: folder.mkdir(FOLDER_MODE)
  new: folder.mkdir()
  test: tests/vfl/launch/test_private.py::test_every_file_and_folder_of_a_run_is_private
the umask of a party's process:
  file: vfl/run/session.py
  old: os.umask(0o077)
  new: os.umask(0)
  test: tests/vfl/launch/test_private.py::test_what_a_library_writes_in_a_partys_process_is_private_too
no scheduler elsewhere without TLS:
  file: vfl/engine/admission.py
  old: if spec.url is not None
  new: if False
  test: tests/vfl/engine/test_admission.py::test_every_way_in_refuses_before_anything_starts
no worker elsewhere without TLS:
  file: vfl/engine/on_dask.py
  old: for address in threads
  new: for address in ()
  test: tests/vfl/engine/test_admission.py::test_a_worker_elsewhere_of_a_scheduler_here_is_refused
--insecure switches no TLS off:
  file: vfl/launch/deployed.py
  old: "if spec.tls is not None:"
  new: "if spec.tls is not None and not insecure:"
  test: tests/vfl/engine/test_admission.py::test_insecure_leaves_a_partys_own_tls_on
a peer's key has the agreed size:
  file: vfl/role/keys.py
  old: key.key_bits < agreed
  new: "False"
  test: tests/privacy/test_keys.py::test_a_key_below_the_agreed_size_or_the_default_is_refused[paillier]

# Hidden partitions, and HeteroLR without a coordinator

the sample of GOSS stays with the guest:
  file: vfl/trees/sampling.py
  old: 'if partitions.hides_goss:'
  new: 'if False:'
  test: tests/vfl/trees/test_hidden.py::test_nothing_in_the_clear_to_a_host_grows_with_the_rows
  refused: sample
a new order beside a small node:
  file: vfl/trees/hidden.py
  old: order=secret_order(len(parent.order))
  new: order=parent.order
  test: tests/vfl/trees/test_hidden.py::test_the_sums_of_a_small_node_do_not_follow_from_its_parents_and_its_siblings
larger nodes for longer sums:
  file: vfl/trees/partitions.py
  old: self.min_node_customers * digits
  new: self.min_node_customers
  test: tests/vfl/trees/test_uneven.py::test_longer_sums_need_larger_nodes_with_hidden_partitions
tickets that count one host's orders:
  file: vfl/trees/exchange.py
  old: self._owed[host].last_ticket += 1
  new: self._owed[host].last_ticket = 1 + max(each.last_ticket for each in self._owed.values())
  test: tests/privacy/test_trees.py::test_a_hosts_tickets_do_not_count_the_splits_of_another
no side of a batch off a row's own way:
  file: vfl/trees/prediction.py
  old: "            if own_tops:\n"
  new: "            if False:\n"
  test: tests/vfl/trees/test_hidden.py::test_a_batch_shows_only_the_splits_that_a_row_reaches
a drop goes to its own host alone:
  file: vfl/trees/exchange.py
  old: host.send(messages.ORDER, Drop(ticket=ticket))
  new: '[each.send(messages.ORDER, Drop(ticket=ticket)) for each in self._owed]'
  test: tests/vfl/trees/test_hidden.py::test_a_host_hears_only_of_nodes_below_its_own_splits

# Profiles

no category of a single row in a profile:
  file: vfl/drift/profiles.py
  old: _KNOWN_CUSTOMERS = 2
  new: _KNOWN_CUSTOMERS = 1
  test: tests/vfl/drift/test_changes.py::test_the_category_of_a_single_row_is_not_stored
no spelling of a single row in a model:
  file: datasets/vfl_datasets/spellings.py
  old: _KNOWN_ROWS = 2
  new: _KNOWN_ROWS = 1
  test: tests/vfl/data/test_columns.py::test_the_spelling_of_a_single_row_is_not_stored
no row's value as an edge of a profile:
  file: vfl/drift/profiles.py
  old: _between(float(distinct[at - 1]), float(distinct[at]))
  new: float(distinct[at])
  test: tests/vfl/drift/test_changes.py::test_no_edge_is_a_rows_value_and_float32_moves_no_row

# StackBoost

secret order of a node's candidates:
  file: vfl/stack/offers.py
  old: new[secret_order(len(new))]
  new: new
  test: tests/privacy/test_stack.py::test_candidates_come_in_no_order_of_their_thresholds
an order of a node's candidates that does not follow from the seed:
  file: vfl/stack/offers.py
  old: secret_order(len(new))
  new: np.random.default_rng(0).permutation(len(new))
  test: tests/privacy/test_stack.py::test_each_stage_and_each_run_has_a_new_order
secret order of a root's groups:
  file: vfl/stack/growing.py
  old: columns[secret_order(len(columns))]
  new: columns
  test: tests/privacy/test_stack.py::test_groups_come_in_no_order_of_their_columns
the best groups as a set:
  file: vfl/stack/judging.py
  old: np.flatnonzero(best >= least)
  new: np.argsort(-best)[:COLUMNS_BELOW]
  test: tests/privacy/test_stack.py::test_the_guest_names_the_best_groups_as_a_set_and_nothing_else_of_the_gains
  refused: choice
re-randomising of sums with noise:
  file: vfl/stack/offers.py
  old: encrypted.export_sums(
  new: '(lambda s, bound, **_: (c := s.compact(bound))._fresh.append(__import__("os").getpid()) or c.to_bytes(bound))('
  test: tests/privacy/test_stack.py::test_a_sum_that_recurs_is_a_new_ciphertext
noise on sums of gradients:
  file: vfl/stack/offers.py
  old: noise(deviations,
  new: noise(0,
  test: tests/privacy/test_stack.py::test_sums_and_counts_have_noise
noise on counts:
  file: vfl/stack/offers.py
  old: noise(self._count_noise,
  new: noise(0,
  test: tests/privacy/test_stack.py::test_sums_and_counts_have_noise
noise on sums of a host's score:
  file: vfl/stack/offers.py
  old: noise(self._score_noise,
  new: noise(0,
  test: tests/privacy/test_stack.py::test_sums_of_the_score_have_new_noise_in_each_tree
new noise on sums of a host's score in each tree:
  file: vfl/stack/offers.py
  old: TAG], self._tree)
  new: TAG])
  test: tests/privacy/test_stack.py::test_sums_of_the_score_have_new_noise_in_each_tree
noise on the counts of leaves:
  file: vfl/stack/offers.py
  old: = self._counts(plain),
  new: = plain[:, COUNT],
  test: tests/privacy/test_stack.py::test_a_leaf_has_the_noise_that_its_rows_had_as_a_candidate
the same noise on the sums of the same rows:
  file: vfl/stack/offers.py
  old: plain[:, TAG, None]
  new: np.arange(len(plain))[:, None]
  test: tests/privacy/test_stack.py::test_the_same_rows_get_the_same_noise_from_any_column
the same noise on the counts of the same rows:
  file: vfl/stack/offers.py
  old: _count_noise, plain[:, TAG]
  new: _count_noise, np.arange(len(plain))
  test: tests/privacy/test_stack.py::test_the_same_rows_get_the_same_noise_from_any_column
the same noise on counts in every job:
  file: vfl/stack/offers.py
  old: draws.under("counts")
  new: draws.under("counts", salt)
  test: tests/privacy/test_stack.py::test_other_gradients_get_other_noise_and_the_counts_keep_theirs
noise of its own for each probe:
  file: vfl/stack/offers.py
  old: np.arange(lanes)
  new: 0 * np.arange(lanes)
  test: tests/privacy/test_stack.py::test_each_probe_has_its_own_noise
the salt in a host's noise:
  file: vfl/stack/offers.py
  old: .under(salt)
  new: ''
  test: tests/privacy/test_stack.py::test_other_gradients_get_other_noise_and_the_counts_keep_theirs
the gradients in the salt:
  file: vfl/stack/steering.py
  old: values.astype(np.int8).tobytes()
  new: '0'
  test: tests/privacy/test_stack.py::test_other_gradients_get_other_noise_and_the_counts_keep_theirs
32 customers on each side:
  file: vfl/stack/offers.py
  old: smaller >= LEAST_CUSTOMERS
  new: smaller >= 31
  test: tests/privacy/test_stack.py::test_no_candidate_has_under_32_customers_on_a_side[1]
customers on each side, and not rows:
  file: vfl/stack/offers.py
  old: customers.is_first
  new: counts
  test: tests/privacy/test_stack.py::test_no_candidate_has_under_32_customers_on_a_side[5]
32 customers left out of a sample:
  file: vfl/stack/samples.py
  old: self.count - LEAST_CUSTOMERS
  new: self.count
  test: tests/privacy/test_stack.py::test_a_sample_leaves_out_at_least_32_customers
the guest's noise on leaves:
  file: vfl/stack/judging.py
  old: self._blurred(leaves)
  new: leaves.residuals
  test: tests/privacy/test_stack.py::test_leaves_have_noise_as_large_as_a_customers_gradients[1]
noise on leaves that covers all of a customer's rows:
  file: vfl/stack/gradients.py
  old: np.abs(by_customer).max()
  new: '0'
  test: tests/privacy/test_stack.py::test_leaves_have_noise_as_large_as_a_customers_gradients[5]
the same noise on a leaf that recurs:
  file: vfl/stack/judging.py
  old: sums.counts, sums.gradients)
  new: sums.counts, sums.residuals)
  test: tests/privacy/test_stack.py::test_a_leaf_that_recurs_gets_the_same_noise
the guest's noise on monotone bounds:
  file: vfl/stack/judging.py
  old: self._blurred(sides)
  new: sides.residuals
  test: tests/privacy/test_stack.py::test_a_monotone_bound_comes_from_sums_with_noise
rounding of the curvature:
  file: vfl/stack/guest.py
  old: rough(float(
  new: (float(
  test: tests/privacy/test_stack_attacks.py::test_a_leaf_that_recurs_does_not_count_the_positives
random rounding of gradients:
  file: vfl/stack/gradients.py
  old: draws.uniform(len(g))
  new: '0.5'
  test: tests/privacy/test_stack.py::test_gradients_are_rounded_at_random
clipping of outlying gradients:
  file: vfl/stack/gradients.py
  old: np.clip(g, -limit, limit)
  new: g.copy()
  test: tests/privacy/test_stack.py::test_an_outlier_does_not_stand_out_of_the_gradients
padding of the probes:
  file: vfl/stack/steering.py
  old: self._key, pairs,
  new: 'self._key, pairs[:, : (len(tried) + 1) // 2],'
  test: tests/privacy/test_stack.py::test_the_probes_do_not_count_the_guests_columns
  refused: probes
a host's data in the key of its noise:
  file: vfl/stack/draws.py
  old: domain + b"".join(hashes)
  new: domain
  test: tests/privacy/test_stack.py::test_the_hosts_noise_follows_from_its_data_and_not_from_the_seed
the guest's columns in the key of its noise:
  file: vfl/stack/draws.py
  old: hashes += map(
  new: hashes = map(
  test: tests/privacy/test_stack.py::test_the_guests_rounding_follows_from_its_data_and_not_from_the_seed[columns]
the guest's labels in the key of its noise:
  file: vfl/stack/draws.py
  old: own = rows.labels,
  new: own = 0 * rows.labels,
  test: tests/privacy/test_stack.py::test_the_guests_rounding_follows_from_its_data_and_not_from_the_seed[labels]
a salt that is no key:
  file: vfl/stack/draws.py
  old: .under("token")
  new: ''
  test: tests/privacy/test_stack.py::test_no_key_of_the_noise_is_sent_stored_or_reported
noise that grows with a sum:
  file: vfl/stack/terms.py
  old: SHARE_OF_SPREAD * spread
  new: 0 * spread
  test: tests/privacy/test_stack.py::test_the_noise_on_a_sum_grows_with_its_smaller_side
noise on counts that covers all of a customer's rows:
  file: vfl/stack/offers.py
  old: COUNT_NOISE * customers.loans
  new: COUNT_NOISE
  test: tests/privacy/test_stack.py::test_the_noise_on_a_count_covers_all_of_a_customers_rows
phantom rows in the sums of a score:
  file: vfl/stack/offers.py
  old: '"ij->i", phantoms'
  new: '"ij->i", 0 * phantoms'
  test: tests/privacy/test_stack.py::test_sums_of_the_score_keep_noise_in_the_mean_of_many_trees
the most rows of a customer that count:
  file: vfl/stack/samples.py
  old: places < round(2 * self.loans)
  new: places >= 0
  test: tests/privacy/test_stack.py::test_a_customer_with_many_rows_counts_with_twice_the_usual_ones
rounding of the spread:
  file: vfl/stack/gradients.py
  old: rough(math.sqrt(
  new: (math.sqrt(
  test: tests/privacy/test_stack.py::test_the_spread_does_not_count_the_positives
the stricter first root:
  file: vfl/stack/steering.py
  old: is_first and not
  new: False and not
  test: tests/privacy/test_stack_exposure.py::test_a_host_of_noise_gets_no_tree

# Kept nonces

the next nonces for the next rows:
  file: crypto/fastahe/nonces.py
  old: self._spent[point] = first + count
  new: pass
  test: tests/privacy/test_nonces.py::test_no_key_serves_a_row_twice_and_the_scores_stay[hetero_lr]
counting by the key's points, whatever their sign:
  file: crypto/fastahe/_backends/curve/elgamal.py
  old: return [public[1:POINT_BYTES], public[POINT_BYTES + 1 :]]
  new: return [public[:POINT_BYTES], public[POINT_BYTES:]]
  test: tests/fastahe/test_nonces.py::test_a_key_never_gets_a_nonce_twice
a first point goes out once:
  file: crypto/fastahe/nonces.py
  old: points.append(b"G")
  new: pass
  test: tests/fastahe/test_nonces.py::test_a_first_point_never_goes_out_twice
no negative count of nonces:
  file: crypto/fastahe/nonces.py
  old: whole_number("count", count, range(2**40))
  new: count
  test: tests/fastahe/test_nonces.py::test_a_refused_call_does_not_turn_the_count_back
a new seed for each sender and run:
  file: crypto/fastahe/nonces.py
  old: secrets.token_bytes(32)
  new: bytes(32)
  test: tests/privacy/test_nonces.py::test_a_resumed_run_has_new_keys_and_new_nonces[vf2boost, two hosts]
the message is fixed when its nonces are spent:
  file: crypto/fastahe/nonces.py
  old: values.copy()
  new: values
  test: tests/fastahe/test_nonces.py::test_work_that_is_put_off_and_repeated_has_one_message
no kept nonces in a forked process:
  file: crypto/fastahe/nonces.py
  old: os.getpid() != self._owner
  new: "False"
  test: tests/fastahe/test_nonces.py::test_a_forked_process_cannot_use_them
re-randomising of HeteroLR's residuals with kept nonces:
  file: crypto/fastahe/nonces.py
  old: return _hide_and_dump(seed, first, own, bound)
  new: return array._fresh.append(os.getpid()) or array.to_bytes(bound)
  test: tests/privacy/test_nonces.py::test_no_key_serves_a_row_twice_and_the_scores_stay[hetero_lr]
a new nonce for candidates whose sums of nonces are kept:
  file: vfl/role/encrypted.py
  old: return (sums.compact(bound) if compact else sums).to_bytes(bound)
  new: return sums._fresh.append(__import__("os").getpid()) or sums.to_bytes(bound)
  test: tests/privacy/test_nonces.py::test_no_key_serves_a_row_twice_and_the_scores_stay[secureboost, classes]
a new nonce for openings whose sums of nonces are kept:
  file: crypto/fastahe/_backends/curve/elgamal.py
  old: self._split(self.rerandomize(cells))
  new: self._split(cells)
  test: tests/privacy/test_nonces.py::test_no_key_serves_a_row_twice_and_the_scores_stay[hetero_lr]

# Screening, constraints, scorecards and reasons

secret order of screened columns:
  file: vfl/role/aliases.py
  old: in secret_order(len(columns))
  new: in range(len(columns))
  test: tests/privacy/test_screening.py::test_columns_come_in_a_secret_order
no small bin of numbers:
  file: vfl/screening/bins.py
  old: while len(edges) and min(sizes) < MIN_BIN_ROWS
  new: while False
  test: tests/vfl/screening/test_bins.py
no small bin of categories:
  file: vfl/screening/bins.py
  old: common = common[counts[common] >= MIN_BIN_ROWS]
  new: pass
  test: tests/vfl/screening/test_bins.py
no small bin of gaps:
  file: vfl/screening/bins.py
  old: owners.total) >= MIN_BIN_ROWS
  new: owners.total) >= 1
  test: tests/vfl/screening/test_bins.py
categories by their size and not by their names:
  file: vfl/screening/bins.py
  old: np.argsort(-counts, kind="stable")
  new: np.arange(len(counts))
  test: tests/vfl/screening/test_bins.py
too few sketches to solve for a host's rows:
  file: vfl/screening/sketches.py
  old: _ROWS_FOR_A_FEATURE = 8
  new: _ROWS_FOR_A_FEATURE = 1
  test: tests/privacy/test_screening.py::test_the_guest_gets_too_few_products_to_solve_for_rows
re-randomising of screened sums:
  file: vfl/role/encrypted.py
  old: return (sums.compact(bound) if compact else sums).to_bytes(bound)
  new: return (sums := sums.compact(bound))._fresh.append(__import__("os").getpid()) or sums.to_bytes(bound)
  test: tests/privacy/test_screening.py::test_the_sums_of_two_equal_columns_share_no_ciphertext
sorting of disclosed names:
  file: vfl/role/disclosure.py
  old: sorted(set(public.values()))
  new: dict.fromkeys(public.values())
  test: tests/privacy/test_disclosure.py::test_names_travel_sorted
no word of reasons to a host without names:
  file: vfl/role/disclosure.py
  old: '        if names:

    '
  new: '        if names or wants_reasons:

    '
  test: tests/privacy/test_disclosure.py::test_a_host_without_names_cannot_tell_whether_reasons_are_given
no side that no reason depends on:
  file: vfl/trees/prediction.py
  old: '            if own_tops:

    '
  new: '            if own_tops and not named:

    '
  test: tests/privacy/test_disclosure.py::test_one_name_for_all_columns_shows_only_the_splits_that_a_row_reaches
bands of categories in no order of their names:
  file: vfl/trees/card.py
  old: names = list(dict.fromkeys(
  new: names = sorted(set(
  test: tests/privacy/test_disclosure.py::test_bands_show_nothing_of_the_categories_names
no products for a flag on few rows:
  file: vfl/screening/host.py
  old: table.are_common(plan.sketches)
  new: table.are_common(0)
  test: tests/privacy/test_screening.py::test_a_flag_on_few_rows_is_not_compared_with_many_columns
a new blind for each lookup:
  file: vfl/serving/guest/partners.py
  old: self._blinds.pop() if
  new: self._blinds[0] if
  test: tests/privacy/test_serving.py::test_lookups_of_one_id_share_nothing_and_known_ids_look_like_unknown_ones
each id once in a lookup:
  file: vfl/serving/guest/partners.py
  old: "[each.encode() for each in places]"
  new: "[each.encode() for each in [*places, *ids]]"
  test: tests/privacy/test_serving.py::test_lookups_of_one_id_share_nothing_and_known_ids_look_like_unknown_ones
a new key for each table:
  file: vfl/serving/host/sealing.py
  old: key = curve.new_scalar()
  new: key = bytes(range(32))
  test: tests/privacy/test_serving.py::test_an_entry_opens_only_with_its_own_lookup_in_its_own_table
masks on sealed scores:
  file: vfl/serving/host/sealing.py
  old: "    if order.mask_keys:\n"
  new: "    if False:\n"
  test: tests/privacy/test_serving.py::test_masks_hide_each_hosts_score_and_change_with_any_file
a mask for each id:
  file: vfl/role/masks.py
  old: shake_256(start + label)
  new: shake_256(start)
  test: tests/privacy/test_serving.py::test_masks_hide_each_hosts_score_and_change_with_any_file
new masks for new data:
  file: vfl/role/masks.py
  old: shake_256(start + label)
  new: shake_256(label)
  test: tests/privacy/test_serving.py::test_masks_hide_each_hosts_score_and_change_with_any_file
masks that change with a third host's data:
  file: vfl/role/masks.py
  old: exchange(theirs) + version
  new: exchange(theirs)
  test: tests/privacy/test_serving.py::test_a_third_hosts_new_key_changes_the_mask_between_two_others
no sealed side off a row's own way:
  file: vfl/trees/prediction.py
  old: '            if own_tops:

    '
  new: '            if False:

    '
  test: tests/privacy/test_serving.py::test_with_hidden_partitions_an_entry_has_only_the_rows_own_way
no feature that singles out rows of a fold:
  file: vfl/linear/safeguards.py
  old: "if split.fold is not None and not site"
  new: "if False and not site"
  test: tests/vfl/run/test_validation.py::test_a_column_that_singles_out_rows_of_one_fold_is_kept_out_of_all_folds
no order of a customer's rows unless a draw needs it:
  file: vfl/role/alignment.py
  old: matched if is_needed else
  new: matched if True else
  test: tests/vfl/run/test_validation.py::test_join_gives_the_model_of_rows_repeated_by_hand[vflwc-params0]
rounding of a host's l1:
  file: vfl/linear/losses.py
  old: round(fraction * 256) / 256
  new: fraction
  test: tests/vfl/linear/test_objectives.py::test_a_hosts_penalty_has_too_few_digits_to_give_the_counts_away
re-randomising of FATE's pickles:
  file: crypto/fastahe/fate/_vector.py
  old: integers.to_bytes(), *scale
  new: self.__dict__.setdefault("kept", integers.to_bytes()), *scale
  test: tests/fastahe/fate/test_evaluator.py::test_every_pickle_is_randomised_whatever_obfuscate_says
no plain factor beside FATE's ciphertexts:
  file: crypto/fastahe/fate/_vector.py
  old: = content.for_export()
  new: = content
  test: tests/fastahe/fate/test_evaluator.py::test_a_plain_factor_does_not_travel_beside_the_ciphertexts

# Customers, and not rows

a host's own periods:
  file: vfl/run/reading.py
  old: lasting_parts(spec, inputs.data.customers)
  new: lasting_parts(spec, inputs.data.customers) * site.is_guest
  test: tests/privacy/test_customers.py::test_a_screening_needs_100_customers[with_months]
a guest cannot take a period back:
  file: vfl/role/periods.py
  old: bool(parts) and parts == agreed
  new: "True"
  test: tests/privacy/test_customers.py::test_a_guest_cannot_take_back_a_hosts_period
customers in a bin, and not rows:
  file: vfl/screening/table.py
  old: kinds[name], customers)
  new: kinds[name], Headcount(len(column)))
  test: tests/privacy/test_customers.py::test_a_screening_shows_no_customer_by_its_many_loans
a customer in two bins that join counts once:
  file: vfl/screening/bins.py
  old: size = customers.among(codes == at)
  new: pass
  test: tests/privacy/test_customers.py::test_every_bin_has_50_customers
no count of a few customers' gaps:
  file: vfl/screening/host.py
  old: column.missing_to_tell
  new: column.missing
  test: tests/privacy/test_customers.py::test_a_screening_shows_no_customer_by_its_many_loans
customers for each sketch, and not rows:
  file: vfl/screening/guest.py
  old: most_guest_features(table.customers.total)
  new: most_guest_features(table.rows)
  test: tests/privacy/test_customers.py::test_a_screening_shows_no_customer_by_its_many_loans
  refused: plan
customers that differ in a sketch, and not rows:
  file: vfl/screening/sketches.py
  old: customers.among(is_in[codes])
  new: is_in[codes].sum()
  test: tests/privacy/test_customers.py::test_every_bin_has_50_customers
exceptional customers, and not rows:
  file: vfl/linear/safeguards.py
  old: customers.among(values != distinct[counts.argmax()])
  new: (values != distinct[counts.argmax()]).sum()
  test: tests/privacy/test_customers.py::test_a_lone_feature_is_dropped_too
combinations that single out customers, and not rows:
  file: vfl/linear/combinations.py
  old: customers.among(rows) < few
  new: rows.sum() < few
  test: tests/privacy/test_customers.py::test_a_host_drops_features_that_single_out_one_customer
customers in a node, and not rows:
  file: vfl/trees/partitions.py
  old: sample.customers.among(rows)
  new: len(rows)
  test: tests/privacy/test_customers.py::test_a_host_sums_no_node_of_under_64_customers
no spelling of one customer's category:
  file: vfl/run/reading.py
  old: replace(inputs.data, kinds=kinds)
  new: inputs.data
  test: tests/privacy/test_customers.py::test_a_model_names_no_category_of_one_customer
no name of one customer's category:
  file: vfl/drift/profiles.py
  old: customers or found,
  new: found,
  test: tests/privacy/test_customers.py::test_a_model_names_no_category_of_one_customer

# BFV.
flooding of an exported product:
  file: crypto/fastahe/_backends/lattice/ciphers.py
  old: 'return self._hide_afresh(cells, flood=any(cell.weighted_noise for cell in cells))'
  new: 'return self._hide_afresh(cells, flood=False)'
  test: tests/privacy/test_bfv.py::test_the_noise_of_an_export_does_not_depend_on_the_matrix
an encryption of zero in an exported product:
  file: crypto/fastahe/_backends/lattice/ciphers.py
  old: '        count = max(1, len(cells))'
  new: '        count, firsts = max(1, len(cells)), _stacked(cells)[0]'
  test: tests/privacy/test_bfv.py::test_nothing_else_in_an_export_depends_on_the_matrix
a factor of 0 counts as a factor:
  file: crypto/fastahe/_backends/lattice/ciphertext.py
  old: 'max(1, growth * (self.noise + self.weighted_noise))'
  new: 'growth * (self.noise + self.weighted_noise)'
  test: tests/privacy/test_bfv.py::test_a_single_factor_is_flooded_too
the noise that an export tells is the same for every matrix:
  file: crypto/fastahe/_backends/lattice/ciphertext.py
  old: 'HIDDEN_NOISE + FLOOD if'
  new: 'self.weighted_noise + FLOOD if'
  test: tests/privacy/test_bfv.py::test_nothing_else_in_an_export_depends_on_the_matrix
the limit on the noise under a flood:
  file: crypto/fastahe/_backends/lattice/ciphertext.py
  old: 'self.weighted_noise + FRESH_NOISE > HIDDEN_NOISE'
  new: 'False'
  test: tests/fastahe/test_bfv.py::test_noise_that_could_spoil_a_result_or_show_a_factor_is_refused
flooding of an opening:
  file: crypto/fastahe/_backends/lattice/ciphers.py
  old: '(cells, flood=True)'
  new: '(cells, flood=False)'
  test: tests/privacy/test_bfv.py::test_an_opening_shows_only_a_uniform_mask_and_a_flood
the full width of the mask of a BFV opening:
  file: crypto/fastahe/_backends/lattice/ciphers.py
  old: 'secrets.randbelow(PLAINTEXT_MODULUS)'
  new: 'secrets.randbits(48)'
  test: tests/privacy/test_bfv.py::test_an_opening_shows_only_a_uniform_mask_and_a_flood
a new error under each key:
  file: crypto/fastahe/_backends/lattice/ciphers.py
  old: 'seed + self._digest'
  new: 'seed'
  test: tests/privacy/test_bfv.py::test_a_kept_nonce_has_a_new_error_under_each_key
the next kept nonces on BFV:
  file: crypto/fastahe/_backends/lattice/ciphers.py
  old: 'self._digest, first), flood'
  new: 'self._digest, 0), flood'
  test: tests/privacy/test_bfv.py::test_kept_nonces_repeat_only_under_another_key
the noise of a product goes to the workers with it:
  file: crypto/fastahe/_backends/lattice/ciphers.py
  old: '_pickles_cells = True'
  new: '_pickles_cells = False'
  test: tests/fastahe/test_bfv.py::test_a_party_s_workers_get_a_product_with_its_noise

# The schemes with an easy subgroup.
no opening in a subgroup:
  file: crypto/fastahe/_backends/subgroup/base.py
  old: 'opens = False'
  new: 'opens = True'
  test: tests/fastahe/test_subgroup_schemes.py::test_a_job_that_needs_openings_is_refused
no opening on Okamoto-Uchiyama:
  file: crypto/fastahe/_backends/subgroup/okamoto_uchiyama.py
  old: 'name = wire_name = "ou"'
  new: 'name = wire_name = "ou"; opens = True'
  test: tests/fastahe/test_subgroup_schemes.py::test_a_job_that_needs_openings_is_refused
re-randomising in a subgroup:
  file: crypto/fastahe/_backends/subgroup/base.py
  old: 'return self.add(cells, objects(self._key.noise(len(cells))))'
  new: 'return cells'
  test: tests/fastahe/test_conformance.py::TestBcp::test_every_export_but_the_first_is_new
full length of the exponents in a subgroup:
  file: crypto/fastahe/_backends/subgroup/base.py
  old: '-(-(self.order_bits + SPARE_BITS) // 8)'
  new: '32'
  test: tests/fastahe/test_subgroup_schemes.py::test_nonces_are_128_bits_longer_than_the_order
full length of the exponents on opt-paillier:
  file: crypto/fastahe/_backends/subgroup/opt_paillier.py
  old: 'order_bits = 2 * _V_BITS + 1'
  new: 'order_bits = _V_BITS'
  test: tests/fastahe/test_subgroup_schemes.py::test_nonces_are_128_bits_longer_than_the_order
full length of the exponents on bgn:
  file: crypto/fastahe/_backends/subgroup/bgn.py
  old: 'self.key_bits = self.order_bits = n.bit_length()'
  new: 'self.key_bits, self.order_bits = n.bit_length(), 64'
  test: tests/fastahe/test_subgroup_schemes.py::test_nonces_are_128_bits_longer_than_the_order
full width of Joye-Libert's nonces:
  file: crypto/fastahe/_backends/subgroup/joye_libert.py
  old: 'gmpy2.powmod(random_unit(self.n),'
  new: 'gmpy2.powmod(random_unit(2**256 + 1),'
  test: tests/fastahe/test_subgroup_schemes.py::test_joye_libert_draws_its_nonces_from_all_units
a token without VFL_API_TOKEN:
  file: vfl/serving/http/settings.py
  old: "    if settings.is_insecure:\n"
  new: "    if True:\n"
  test: tests/vfl/serving/test_command.py::test_without_a_token_of_the_users_a_stranger_is_refused
no foreign page on loopback:
  file: vfl/serving/http/access.py
  old: "    if is_loopback(settings.address):\n"
  new: "    if False:\n"
  test: tests/vfl/serving/http/test_access.py::test_who_may_ask
no body that a form could send:
  file: vfl/serving/http/body.py
  old: if not _JSON_TYPE.fullmatch(
  new: if False and _JSON_TYPE.fullmatch(
  test: tests/vfl/serving/http/test_server.py::test_what_is_scored_and_what_is_refused_by_its_head
no redirect:
  file: vfl/serving/http/routes.py
  old: redirect_slashes=False
  new: redirect_slashes=True
  test: tests/vfl/serving/http/test_server.py::test_what_is_scored_and_what_is_refused_by_its_head
a checksum on the count of lookups:
  file: vfl/terms/tally.py
  old: hashlib.sha256(f"{{{fields}}}".encode()).hexdigest()
  new: '""'
  test: tests/vfl/serving/test_tally.py::test_every_flipped_bit_and_every_cut_is_seen
a service may have counted since midnight:
  file: vfl/terms/lookups.py
  old: "if line.outcome and not line.time"
  new: "if not line.time"
  test: tests/vfl/serving/test_tally.py::test_a_service_that_ran_over_midnight_misses_its_count
a table tells about every row:
  file: vfl/serving/host/admission.py
  old: "        terms.admit_telling([rows], telling)\n"
  new: ""
  test: tests/vfl/serving/test_terms.py::test_a_table_past_max_exposure_is_never_offered
no stored table that the ledger lacks:
  file: vfl/serving/host/store.py
  old: self._admitted(of_the_file)
  new: of_the_file
  test: tests/vfl/serving/test_terms.py::test_a_table_past_max_exposure_is_never_offered
no earlier table that the ledger lacks:
  file: vfl/serving/host/store.py
  old: self._admitted(self._earlier)
  new: self._earlier
  test: tests/vfl/serving/test_terms.py::test_a_trials_table_is_not_fallen_back_on_but_an_admitted_one_is
a reply is counted before it leaves:
  file: vfl/transport/line_client.py
  old: self._record.count(answer := reply(request), is_sent=True)
  new: answer = reply(request)
  test: tests/vfl/serving/test_terms.py::test_a_party_that_cannot_record_sends_nothing
a missing count is not 0:
  file: vfl/terms/lookups.py
  old: if not path.exists() and any(folder
  new: if False and any(folder
  test: tests/vfl/serving/test_tally.py::test_a_host_misses_its_count_until_its_whole_folder_is_gone

# Changed data

no answer from data that a host refuses:
  file: vfl/model/parts.py
  old: "        if not accept_changes:\n"
  new: "        if False:\n"
  test: tests/vfl/drift/test_refusals.py::test_the_guest_hears_who_refused_but_gets_no_column_and_no_answer
no old table once the job has changed:
  file: vfl/serving/host/store.py
  old: " if key.settings == self._source.settings}"
  new: "}"
  test: tests/vfl/serving/host/test_service.py::test_a_table_from_before_the_job_changed_is_not_fallen_back_on
no old table once `exclude` has changed:
  file: vfl/serving/host/store.py
  old: " or last.settings != self._source.settings:"
  new: ":"
  test: tests/vfl/serving/test_ids.py::test_a_host_seals_anew_when_its_list_changes_and_keeps_no_table_from_before
no lookup of an excluded id:
  file: vfl/serving/guest/scoring.py
  old: customers[at] = ""
  new: pass
  test: tests/vfl/serving/test_ids.py::test_the_guest_normalises_ids_and_asks_no_host_about_an_excluded_one
escapes in the log of sealing:
  file: vfl/serving/host/premises.py
  old: 'escaped(f"{kind}: {text}")'
  new: 'f"{kind}: {text}"'
  test: tests/vfl/serving/host/test_service.py::test_other_customers_raise_no_alarm_and_names_are_escaped
an outdated table ends, whatever other hosts do:
  file: vfl/serving/host/store.py
  old: kept -= outdated
  new: pass
  test: tests/vfl/serving/test_ids.py::test_another_hosts_bad_file_does_not_keep_an_excluded_id_answered

# A host's terms
a least overlap:
  file: vfl/role/alignment.py
  old: "    party.terms.admit_overlap(found)\n"
  new: ""
  test: tests/privacy/test_terms.py::test_ten_matched_rows_are_refused
no tags for too few ids:
  file: vfl/terms/host.py
  old: "        self._require_overlap(ids, f\"{self._guest} brings only {ids:,}\")\n"
  new: ""
  test: tests/privacy/test_terms.py::test_a_guest_with_too_few_ids_is_not_even_told_which_match
the overlap counts customers:
  file: vfl/terms/host.py
  old: "sets[0].count_customers()"
  new: "len(sets[0])"
  test: tests/privacy/test_terms.py::test_fifteen_customers_of_many_loans_are_not_screened
ids add up over a day:
  file: vfl/terms/host.py
  old: "spent + ids <= limit"
  new: "ids <= limit"
  test: tests/privacy/test_terms.py::test_the_ids_of_a_day_are_bounded_and_a_refused_run_counts
one screening of a file:
  file: vfl/terms/host.py
  old: "len(answered) >= most"
  new: "False"
  test: tests/privacy/test_terms.py::test_a_file_is_screened_once_but_for_an_unchanged_repeat
a secret in the hash of guessable labels:
  file: vfl/run/screening.py
  old: ", \"key\": secret"
  new: ""
  test: tests/privacy/test_terms.py::test_labels_that_could_be_guessed_are_hashed_with_a_secret
no screening of a rare class:
  file: vfl/run/screening.py
  old: "        _require_no_rare_class(rows, inputs.target)\n"
  new: ""
  test: tests/privacy/test_terms.py::test_a_class_of_a_few_customers_is_not_screened
consent to features that single out customers:
  file: vfl/linear/hetero_lr_steps.py
  old: "            safeguards.require_consent_to_single_out(party)\n"
  new: ""
  test: tests/privacy/test_terms.py::test_features_that_single_out_many_customers_need_the_hosts_consent
a limit to the sums:
  file: vfl/stack/host.py
  old: "        self._party.terms.admit_sums(self._split.train, lanes, vector.salt)\n"
  new: ""
  test: tests/privacy/test_terms.py::test_a_host_sums_one_vector_for_every_eight_customers
a default budget of lookups:
  file: vfl/terms/limits.py
  old: "max(customers_trained, LEAST_LOOKUPS)"
  new: "2**40"
  test: tests/privacy/test_terms.py::test_a_new_model_brings_no_new_budget
earlier runs count:
  file: vfl/terms/told.py
  old: "        self.past.numbers += release.numbers\n"
  new: ""
  test: tests/privacy/test_total_exposure.py::test_monthly_retraining_stops_at_the_limit
the limit binds levels:
  file: vfl/stack/host.py
  old: "                _admit_levels(party, split, [score], levels[:, None])\n"
  new: ""
  test: tests/privacy/test_total_exposure.py::test_a_written_limit_binds_the_first_answer
the limit binds an earlier model's levels:
  file: vfl/stack/host.py
  old: "            _admit_levels(party, split, earlier, levels)\n"
  new: ""
  test: tests/privacy/test_total_exposure.py::test_a_table_and_an_earlier_model_are_held_against_the_limit_too
the limit binds a batch:
  file: vfl/run/prediction.py
  old: "    party.terms.admit_telling([rows], telling)\n"
  new: ""
  test: tests/privacy/test_total_exposure.py::test_a_table_and_an_earlier_model_are_held_against_the_limit_too
the limit binds rough scores:
  file: vfl/linear/search.py
  old: "        admit_scores(self._party, self.side, slice(None), self._trial, grid >= ROUGH_GRID)\n"
  new: ""
  test: tests/privacy/test_total_exposure.py::test_a_written_limit_binds_the_first_answer
the limit binds the scores of fixed steps:
  file: vfl/linear/vflwc.py
  old: "            messages.admit_scores(own.party, side, batch, scores)\n"
  new: ""
  test: tests/privacy/test_total_exposure.py::test_a_written_limit_binds_the_first_answer
the limit binds sides:
  file: vfl/trees/host.py
  old: "        self._terms.admit_telling(self._told.sets, partial(turns_of, told, sides.left))\n"
  new: ""
  test: tests/privacy/test_total_exposure.py::test_a_written_limit_binds_the_first_answer
no run that cannot be measured:
  file: vfl/terms/exposure.py
  old: "if is_most_of_a_set and"
  new: "if False and"
  test: tests/privacy/test_total_exposure.py::test_a_further_run_that_cannot_be_measured_is_refused
a sample follows a customer's row:
  file: vfl/terms/samples.py
  old: "np.lexsort((versions, -times, owners))"
  new: "np.lexsort((-places, owners))"
  test: tests/privacy/test_total_exposure.py::test_a_customers_old_periods_add_up_though_new_ones_come
scores of other rows are kept apart:
  file: vfl/terms/told.py
  old: "sample.versions[found] == versions[is_there]"
  new: "found >= 0"
  test: tests/privacy/test_total_exposure.py::test_scores_of_a_newer_file_do_not_wipe_out_those_of_the_older
linear scores are completed:
  file: vfl/exposure/total.py
  old: "told = _completed(rows, told)"
  new: "pass"
  test: tests/privacy/test_total_exposure.py::test_linear_scores_add_up_though_no_two_customers_were_told_the_same_ones
a salt in each line of a ledger:
  file: vfl/ledger/chain.py
  old: "secrets.token_hex(16)"
  new: "\"\""
  test: tests/vfl/ledger/test_ledger.py::test_a_peer_cannot_work_out_a_line_from_its_hash
no private reason in a ledger:
  file: vfl/ledger/recording.py
  old: "error and public_part(error)"
  new: "error and str(error)"
  test: tests/vfl/ledger/test_ledger.py::test_the_state_holds_no_id_and_no_value
a message is counted before it leaves:
  file: vfl/role/peer.py
  old: "self._account(self._out, message.name, packet.size)"
  new: "pass"
  test: tests/vfl/ledger/test_ledger.py::test_at_each_moment_the_disk_has_an_entry_for_all_that_is_sent
no path from a guest:
  file: vfl/launch/proposals.py
  old: "if not proposal.is_well_formed:"
  new: "if False:"
  test: tests/vfl/launch/test_proposals.py::test_a_path_is_refused
no weak key from a guest:
  file: vfl/launch/proposals.py
  old: "if is_weak and"
  new: "if False and"
  test: tests/vfl/launch/test_proposals.py::test_it_holds_the_guest_to_its_own_keys_and_to_the_limits
no secret in a manifest:
  file: vfl/run/manifest.py
  old: "\"listen\", \"proxy\","
  new: "\"listen\","
  test: tests/vfl/run/test_manifest.py::test_a_manifest_has_no_secret_and_nothing_of_another_partys

# Several models and replicas

no cell in the log when one model fails:
  file: vfl/serving/host/service.py
  old: return error.without_cells
  new: return str(error)
  test: tests/vfl/serving/test_models.py::test_a_failure_of_one_model_puts_no_cell_into_the_log
one file is held to the last of any model:
  file: vfl/serving/host/store.py
  old: good.key if good and not self.tables else last
  new: last
  test: tests/vfl/serving/test_models.py::test_a_new_model_is_not_sealed_from_a_paused_export
no stale table of an idle model:
  file: vfl/serving/host/store.py
  old: fresh = [name for name, key in self.tables.items() if self._is_fresh(key)]
  new: fresh = list(self.tables)
  test: tests/vfl/serving/test_models.py::test_a_masked_model_comes_back_with_the_present_file
a guest names a model only by its id:
  file: vfl/transport/line_client.py
  old: list(filter(is_run, theirs.wanted))
  new: theirs.wanted
  test: tests/vfl/transport/test_lines.py::test_a_model_that_is_named_by_a_path_is_not_heard

# Queries

a query is read-only:
  file: datasets/vfl_datasets/postgres.py
  old: '"BEGIN READ ONLY"'
  new: '"BEGIN"'
  test: tests/vfl/data/test_queries.py::test_what_goes_wrong_with_postgresql_is_named_and_nothing_is_changed
no password in a driver's message:
  file: vfl/data/queries.py
  old: "for secret in () if isinstance(place, Path) else place.secrets():"
  new: "for secret in ():"
  test: tests/vfl/data/test_queries.py::test_what_goes_wrong_with_postgresql_is_named_and_nothing_is_changed
no password in the manifest:
  file: vfl/run/manifest.py
  old: query.without_secrets().model_dump
  new: query.model_dump
  test: tests/vfl/job/test_databases.py::test_a_manifest_has_no_password_that_the_job_spells_out
a query is one file to screen:
  file: vfl/run/screening.py
  old: for each in files.values() if each.query]
  new: for each in ()]
  test: tests/vfl/run/test_queries.py::test_rows_that_change_by_themselves_renew_no_screening
a query's rows go with a failed run:
  file: vfl/run/session.py
  old: self._scratch.close()
  new: pass
  test: tests/vfl/run/test_queries.py::test_a_peer_that_fails_leaves_no_rows_of_a_query_behind
no password in an unknown key:
  file: vfl/job/section.py
  old: cut_at_url(key) if isinstance(key, str) else key
  new: key
  test: tests/vfl/job/test_databases.py::test_a_wrong_entry_is_refused_without_its_password
no password in a key's place:
  file: vfl/job/loading.py
  old: "{cut_at_url(place)}"
  new: "{place}"
  test: tests/vfl/job/test_databases.py::test_a_wrong_entry_is_refused_without_its_password
no password as a URL's other parts:
  file: vfl/job/databases.py
  old: raise ValueError(_UNCLEAR)
  new: pass
  test: tests/vfl/job/test_databases.py::test_a_password_that_resembles_the_rest_of_a_url_is_refused
no password in a job's name:
  file: vfl/job/loading.py
  old: "if is_url(path):"
  new: "if False:"
  test: tests/vfl/job/test_databases.py::test_a_url_in_place_of_the_job_is_refused_without_its_password
