/* A PKCS#11 module that wraps SoftHSM, and refuses what another device is documented to refuse.
 * Build it with -DSOFTHSM='"PATH"' and one of -DCLOUDHSM, -DYUBIHSM, -DKMS and -DNETWORK. */

#include <dlfcn.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

/* The parts of PKCS#11 2.40 that are needed here. */
typedef unsigned long number;
typedef struct { number type; void *value; number length; } attribute;
typedef struct { number type; void *parameter; number length; } mechanism;
typedef struct { unsigned char version[2]; void *function[68]; } function_list;
enum { GET_MECHANISM_LIST = 7, CLOSE_SESSION = 13, LOGIN = 18, SIGN_INIT = 42, SIGN = 43, GENERATE_KEY_PAIR = 59 };
enum { CKM_RSA_PKCS = 1, CKM_ECDSA = 0x1041 };
enum {
    CKR_OK = 0, CKR_GENERAL_ERROR = 5, CKR_ATTRIBUTE_TYPE_INVALID = 0x12, CKR_ATTRIBUTE_VALUE_INVALID = 0x13,
    CKR_MECHANISM_INVALID = 0x70, CKR_TEMPLATE_INCONSISTENT = 0xd1,
};
enum {
    CKA_CLASS = 0, CKA_TOKEN = 1, CKA_PRIVATE = 2, CKA_LABEL = 3, CKA_KEY_TYPE = 0x100, CKA_ID = 0x102,
    CKA_SENSITIVE = 0x103, CKA_SIGN = 0x108, CKA_VERIFY = 0x10a, CKA_MODULUS_BITS = 0x121,
    CKA_PUBLIC_EXPONENT = 0x122, CKA_EXTRACTABLE = 0x162, CKA_EC_PARAMS = 0x180,
};

static function_list *real, wrapped;

#define REFUSE_IF(condition) return (condition) ? CKR_ATTRIBUTE_VALUE_INVALID : CKR_OK
#define IS_TRUE(it) (*(unsigned char *)(it)->value != 0)

static number check(const attribute *it, int is_public) {
#if defined(CLOUDHSM)
    /* "Key attributes in the PKCS #11 library": CKA_PRIVATE may be set only to its default, which is true. */
    REFUSE_IF(it->type == CKA_PRIVATE && !IS_TRUE(it));
#elif defined(YUBIHSM)
    /* parse_rsa_generate_template and parse_ec_generate_template in yubihsm-shell, which know a few more attributes. */
    switch (it->type) {
    case CKA_CLASS: case CKA_KEY_TYPE: return CKR_OK;
    case CKA_ID: case CKA_LABEL: REFUSE_IF(it->length > 256);
    case CKA_PRIVATE: case CKA_SENSITIVE: REFUSE_IF(IS_TRUE(it) == is_public);
    case CKA_TOKEN: REFUSE_IF(!is_public && !IS_TRUE(it));
    case CKA_SIGN: REFUSE_IF(is_public && IS_TRUE(it));
    case CKA_VERIFY: REFUSE_IF(!is_public && IS_TRUE(it));
    case CKA_EXTRACTABLE: REFUSE_IF(is_public && !IS_TRUE(it));
    case CKA_PUBLIC_EXPONENT: REFUSE_IF(it->length != 3 || memcmp(it->value, "\1\0\1", 3));
    case CKA_MODULUS_BITS: case CKA_EC_PARAMS: return is_public ? CKR_OK : CKR_ATTRIBUTE_TYPE_INVALID;
    default: return CKR_ATTRIBUTE_TYPE_INVALID;
    }
#elif defined(KMS)
    /* The user guide of Google's libkmsp11: "a public key template must not be specified". */
    return is_public ? CKR_TEMPLATE_INCONSISTENT : CKR_OK;
#else
    return CKR_OK;
#endif
}

static number generate_key_pair(number session, mechanism *how, attribute *public, number public_count,
                                attribute *private, number private_count, number *public_key, number *private_key) {
    number result = CKR_OK;
    for (number i = 0; i < public_count && result == CKR_OK; i++) result = check(&public[i], 1);
    for (number i = 0; i < private_count && result == CKR_OK; i++) result = check(&private[i], 0);
    if (result != CKR_OK) return result;
    __typeof__(generate_key_pair) *next = real->function[GENERATE_KEY_PAIR];
    return next(session, how, public, public_count, private, private_count, public_key, private_key);
}

#ifdef KMS
/* aws-kms-pkcs11 signs only a finished hash. */
static number get_mechanism_list(number slot, number *list, number *count) {
    if (list) list[0] = CKM_RSA_PKCS, list[1] = CKM_ECDSA;
    *count = 2;
    return CKR_OK;
}

static number sign_init(number session, mechanism *how, number key) {
    if (how->type != CKM_RSA_PKCS && how->type != CKM_ECDSA) return CKR_MECHANISM_INVALID;
    __typeof__(sign_init) *next = real->function[SIGN_INIT];
    return next(session, how, key);
}
#endif

#ifdef NETWORK
/* A device that loses the session after each signature, and tells of each login. */
static number sign(number session, void *data, number length, void *signature, number *signature_length) {
    __typeof__(sign) *next = real->function[SIGN];
    number (*close_session)(number) = real->function[CLOSE_SESSION];
    number result = next(session, data, length, signature, signature_length);
    if (signature) close_session(session);
    return result;
}

static number login(number session, number user, void *pin, number length) {
    __typeof__(login) *next = real->function[LOGIN];
    fputs("C_Login\n", stderr);
    return next(session, user, pin, length);
}
#endif

number C_GetFunctionList(function_list **list) {
    void *library = dlopen(SOFTHSM, RTLD_NOW);
    __typeof__(C_GetFunctionList) *get = library ? dlsym(library, "C_GetFunctionList") : NULL;
    if (!get || get(&real) != CKR_OK) return CKR_GENERAL_ERROR;
    wrapped = *real;
    wrapped.function[GENERATE_KEY_PAIR] = generate_key_pair;
#ifdef KMS
    wrapped.function[GET_MECHANISM_LIST] = get_mechanism_list;
    wrapped.function[SIGN_INIT] = sign_init;
#endif
#ifdef NETWORK
    wrapped.function[SIGN] = sign;
    wrapped.function[LOGIN] = login;
#endif
    *list = &wrapped;
    return CKR_OK;
}
