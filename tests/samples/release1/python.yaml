# Recorded from release 0.1.0 (a31c1f9). Never edit it to pass a test.
# Each module's public names, as describe_module of tests/release/surface.py gives them.
fastahe:
  Blinding:
    attributes: [__reduce__]
    methods:
      unblind: (self, reply)
  Encoded:
    attributes: [T, __getitem__, __len__, __repr__, frac_bits, shape, values]
  EncryptedArray:
    attributes: [T, __add__, __array__, __bool__, __copy__, __deepcopy__, __getitem__, __iter__, __len__,
      __matmul__, __mul__, __neg__, __radd__, __reduce__, __repr__, __rmatmul__, __rmul__, __rsub__, __sub__,
      frac_bits, ndim, shape]
    methods:
      blind: (self, bound=None)
      bucket_sum: (self, bins, n_bins)
      compact: (self, bound=None)
      cumsum: (self, axis=None)
      reshape: (self, *shape)
      sum: (self, axis=None)
      to_bytes: (self, bound=None)
  Error:
    bases: [Exception]
  FormatError:
    bases: [Error, ValueError, Exception]
  InsecureWarning:
    bases: [UserWarning, Warning, Exception]
  KeyMismatchError:
    bases: [Error, ValueError, Exception]
  PrecisionWarning:
    bases: [UserWarning, Warning, Exception]
  PublicKey:
    attributes: [__eq__, __hash__, __reduce__, __repr__, backend, max_bits]
    methods:
      encrypt: (self, values, frac_bits=None, bound=None, lanes=False)
      from_bytes: (self, data)
      to_bytes: (self)
  RangeError:
    bases: [Error, OverflowError, ArithmeticError, Exception]
  SecretKey:
    attributes: [__reduce__, __repr__, public_key]
    methods:
      decrypt: (self, array)
      open: (self, request, at_most=None)
      to_bytes: (self)
  UsageError:
    bases: [Error, ValueError, Exception]
  backends: {call: ()}
  concatenate: {call: '(arrays, axis=0)'}
  encode: {call: '(values, frac_bits=None, bound=None)'}
  generate_keys: {call: '(backend=''elgamal'', *, max_bits=48, **options)'}
  kernel: {call: ()}
  load_public_key: {call: '(data, *, backend=None, **options)'}
  load_secret_key: {call: '(data, *, backend=None, **options)'}
fastahe.plugin:
  Backend:
    call: ()
    abstract: [dump, dump_secret, generate, load, load_secret, singles]
    attributes: [opens]
    methods:
      dump: (self)
      dump_secret: (self, secret)
      generate: (max_bits)
      load: (max_bits, data)
      load_secret: (self, data)
      pairs: (self)
      prepare: (self, encryptions, decryptions, bound)
      singles: (self)
  Cells: {}
  Cipher:
    call: ()
    abstract: [add, decrypt, dump, embed, load, multiply, rerandomize]
    attributes: [reply_bytes, request_bytes]
    methods:
      add: (self, a, b)
      blind: (self, cells)
      bucket_sum: (self, cells, bins, n_bins)
      decrypt: (self, secret, cells, search)
      dump: (self, cells)
      embed: (self, values)
      encrypt: (self, values)
      load: (self, data)
      matmul: (self, weights, cells)
      multiply: (self, cells, factors)
      negate: (self, cells)
      open: (self, secret, request)
      pack: (self, cells, packing)
      packed: (self, packing)
      rerandomize: (self, cells)
      subtract: (self, a, b)
      unblind: (self, secrets, reply, search)
      zeros: (self, count)
  Integers: {}
  Packing:
    attributes: [TIGHT, WIDE]
  Search:
    call: (limit, bounded)
    attributes: [bounded, limit]
fastahe.conformance:
  BackendTests:
    call: ()
    attributes: [encrypts, opens, options]
    methods:
      agree: (self, expressions, values, **how)
      keys: (self, max_bits=48)
      test_an_export_tells_no_derived_bound: (self)
      test_arithmetic_and_broadcasting: (self)
      test_blind_opening: (self)
      test_bucket_sums: (self)
      test_compaction: (self)
      test_every_export_but_the_first_is_new: (self)
      test_fixed_point: (self)
      test_foreign_and_damaged_bytes_are_refused: (self)
      test_indexing: (self)
      test_keys_and_arrays_survive_as_bytes: (self)
      test_lanes_move_only_side_by_side: (self)
      test_matrix_products: (self)
      test_nothing_wraps: (self)
      test_sums: (self)
fastahe.raw_paillier:
  from_integers: {call: '(key, ciphertexts, frac_bits=0)'}
  modulus: {call: (key)}
  primes: {call: (key)}
  public_key: {call: '(n, max_bits=48)'}
  secret_key: {call: '(p, q, max_bits=48)'}
  to_integers: {call: (array)}
fastahe.phe:
  EncodedNumber: &id001
    call: (public_key, encoding, exponent)
    attributes: [BASE, FLOAT_MANTISSA_BITS, LOG2_BASE, encoding, exponent, public_key]
    methods:
      decode: (self)
      decrease_exponent_to: (self, new_exp)
      encode: (public_key, scalar, precision=None, max_exponent=None)
  EncryptedNumber: &id002
    call: (public_key, ciphertext, exponent=0)
    attributes: [__add__, __copy__, __deepcopy__, __mul__, __neg__, __radd__, __reduce__, __rmul__, __rsub__,
      __sub__, __truediv__, exponent, public_key]
    methods:
      ciphertext: (self, be_secure=True)
      decrease_exponent_to: (self, new_exp)
      obfuscate: (self)
  PaillierPrivateKey: &id003
    call: (public_key, p, q)
    attributes: [__eq__, __getstate__, __hash__, __repr__, __setstate__, p, public_key, q]
    methods:
      crt: (self, mp, mq)
      decrypt: (self, encrypted_number)
      decrypt_encoded: (self, encrypted_number, Encoding=None)
      from_totient: (public_key, totient)
      h_function: (self, x, xsquare)
      l_function: (self, x, p)
      raw_decrypt: (self, ciphertext)
  PaillierPrivateKeyring: &id004
    call: (private_keys=None)
    attributes: [__delitem__, __getitem__, __iter__, __len__]
    methods:
      add: (self, private_key)
      decrypt: (self, encrypted_number)
  PaillierPublicKey: &id005
    call: (n)
    attributes: [__eq__, __hash__, __reduce__, __repr__, g, max_int, n, nsquare]
    methods:
      encrypt: (self, value, precision=None, r_value=None)
      encrypt_encoded: (self, encoding, r_value=None)
      get_random_lt_n: (self)
      raw_encrypt: (self, plaintext, r_value=None)
  encoding: {}
  generate_paillier_keypair: {call: '(private_keyring=None, n_length=3072, *, backend=None)'}
  paillier: {}
  util: {}
fastahe.phe.encoding:
  EncodedNumber: *id001
fastahe.phe.paillier:
  DEFAULT_KEYSIZE: {}
  EncodedNumber: *id001
  EncryptedNumber: *id002
  PaillierPrivateKey: *id003
  PaillierPrivateKeyring: *id004
  PaillierPublicKey: *id005
  generate_paillier_keypair: {call: '(private_keyring=None, n_length=3072, *, backend=None)'}
fastahe.phe.util:
  base64_to_int: {call: (source)}
  base64url_decode: {call: (payload)}
  base64url_encode: {call: (payload)}
  extended_euclidean_algorithm: {call: '(a, b)'}
  getprimeover: {call: (N)}
  improved_i_sqrt: {call: (n)}
  int_to_base64: {call: (source)}
  invert: {call: '(a, b)'}
  is_prime: {call: '(n, mr_rounds=25)'}
  isqrt: {call: (N)}
  miller_rabin: {call: '(n, k)'}
  mulmod: {call: '(a, b, c)'}
  powmod: {call: '(a, b, c)'}
vfl:
  Error:
    bases: [Exception]
    attributes: [exit_status]
  InputError:
    bases: [Error, ValueError, Exception]
    attributes: [exit_status]
  RunError:
    bases: [Error, RuntimeError, Exception]
    attributes: [exit_status]
  predict: {call: '(job, model, out=None)'}
  train: {call: '(job, out=None)'}
vfl.estimators:
  VerticalBoostingClassifier:
    call: (hosts=None, protocol='secureboost', backend='elgamal', *, n_estimators=30, max_depth=4, learning_rate=0.3,
      max_bin=32, reg_lambda=1.0, gamma=0.0, min_child_weight=1.0, subsample=1.0, colsample_bytree=1.0,
      guest_only_trees=1, accept_label_leakage=False, random_state=0)
    methods:
      fit: (self, X, y, sample_weight=None)
      predict: (self, X)
      predict_proba: (self, X)
  VerticalBoostingRegressor:
    call: (hosts=None, protocol='secureboost', backend='elgamal', *, n_estimators=30, max_depth=4, learning_rate=0.3,
      max_bin=32, reg_lambda=1.0, gamma=0.0, min_child_weight=1.0, subsample=1.0, colsample_bytree=1.0,
      guest_only_trees=1, accept_label_leakage=False, random_state=0)
    methods:
      fit: (self, X, y, sample_weight=None)
      predict: (self, X)
  VerticalLogisticRegression:
    call: (hosts=None, protocol='hetero_lr', backend='elgamal', *, optimizer='newton', epochs=30, l2=1.0,
      tol=0.0, learning_rate=None, batch_size=None, accept_label_leakage=False, random_state=0)
    attributes: [__sklearn_tags__]
    methods:
      fit: (self, X, y, sample_weight=None)
      predict: (self, X)
      predict_proba: (self, X)
vfl.nn:
  RemoteLinear:
    call: (address, *, backend='elgamal', tls=None, insecure=False, accept_label_leakage=False)
    attributes: [__enter__, __exit__]
    methods:
      close: (self)
      forward: (self, rows)
  decrypt_state_dict: {call: '(key, state, divide_by=1)'}
  encrypt_state_dict: {call: '(key, state, frac_bits=20)'}
  serve: {call: '(layer, features, optimizer, address, *, backend=''elgamal'', tls=None, insecure=False)'}
  sum_state_dicts: {call: (states)}
